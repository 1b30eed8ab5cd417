// One axis of the view, yaw or pitch. It follows the hand at once, and comes to rest where the world will.
// Times are seconds.

import { clamp, UNSEEN, unwrapped } from "./angles.js";
import { Hand, type Turning } from "./hand.js";

const GLIDE = 0.06;
const CATCH_UP = 0.25; // time constants of settling forwards: from near, and from far
const RETURN_AFTER = 0.3;
const RETURN = 0.8;
const LEAST_RETURN_SPEED = 2; // of settling backwards
const TRAILING_GAIN = 0.65;
const LEANING_GAIN = 0.35;
const BRAKING_SHARE = 0.5; // of the reach, over which the view slows down
const MOST_LEAD = 120; // degrees of the hand's lead over the view that are believed when an aim is unwrapped

export type AxisOptions = Omit<Turning, "limit"> & { reach: number; limit?: number };

export class ViewAxis {
  readonly #turning: Turning;
  readonly #reach: number;
  #frame: number; // the heading of the frame on the screen
  #view: number; // the heading that the player sees
  #hand: Hand | null = null; // Without one, the view only follows the frames.
  #time: number;

  // The view is never more than `reach` from the frame.
  constructor({ speed, step, reach, limit = Infinity }: AxisOptions, frame: number, now: number) {
    this.#turning = { speed, step, limit: Math.max(limit, Math.abs(frame)) };
    this.#reach = reach;
    this.#frame = this.#view = frame;
    this.#time = now;
  }

  hold(direction: number, now: number) {
    if (direction) this.#hand ??= new Hand(this.#turning, this.#view);
    this.#hand?.hold(direction, now);
  }

  move(degrees: number, now: number) {
    if (!degrees) return;
    this.#hand ??= new Hand(this.#turning, this.#view);
    this.#hand.move(degrees, now);
  }

  sent(sequence: number, now: number) {
    this.#hand?.sent(sequence, now);
  }

  // The server says where the world will come to rest, given the inputs up to `sequence`.
  answered(sequence: number, aim: number) {
    this.#hand?.answered(sequence, unwrapped(aim, this.#view + clamp(this.#hand.heading - this.#view, MOST_LEAD)));
  }

  shown(heading: number, turning: boolean, sequence: number) {
    const frame = unwrapped(heading, this.#frame);
    if (!this.#hand) this.#view += frame - this.#frame;
    this.#frame = frame;
    if (!turning) this.#hand?.rested(sequence, frame);
  }

  // Forgets the input that the server has not answered, so that the view settles on the server's aim.
  letGo() {
    this.#hand &&= new Hand(this.#turning, this.#hand.aim);
  }

  // Forgets the aim too, so that the view goes back to the frames.
  release() {
    this.#hand = null;
  }

  // Advances the view, and returns how far it is ahead of the frame.
  shift(now: number) {
    const seconds = now - this.#time;
    this.#time = now;
    this.#view += this.#hand
      ? this.#braked(this.#stride(this.#hand, now, seconds))
      : this.#glide(this.#frame - this.#view, seconds);
    this.#view = this.#frame + clamp(clamp(this.#view, this.#turning.limit) - this.#frame, this.#reach);
    return Math.abs(this.#view - this.#frame) < UNSEEN ? 0 : this.#view - this.#frame;
  }

  #stride(hand: Hand, now: number, seconds: number) {
    const moved = hand.take(now);
    const { aim, key, direction, restsAt, outstanding } = hand;
    const left = aim - this.#view;
    if (moved || key || now < restsAt) return this.#follow(hand, moved, seconds);
    if (left * direction >= 0 && outstanding * direction >= 0) return this.#glide(left, seconds);
    if (outstanding) return this.#follow(hand, 0, seconds);
    // The view is past the aim: the hand asked for less than a step, or for more than the world will turn.
    // It waits for the hand to go on, and then returns too slowly to be seen as a jump.
    return now < restsAt + RETURN_AFTER
      ? 0
      : clamp(left, Math.max(LEAST_RETURN_SPEED, Math.abs(left) / RETURN) * seconds);
  }

  // The world may round the turn down by half a step. So the view starts slower than the hand, until it trails by that much.
  // It only leans while the mouse has not asked for a step, because it will have to return if the mouse stops there.
  #follow({ heading, aim, key, direction }: Hand, moved: number, seconds: number) {
    const trail = this.#turning.step / 2;
    const behind = (heading - moved - this.#view) * direction;
    const leans = !key && (this.#view - aim) * direction > -UNSEEN && (heading - aim) * direction < trail;
    const gain = leans ? LEANING_GAIN : behind < trail - UNSEEN ? TRAILING_GAIN : 1;
    return moved * gain + direction * this.#glide(Math.max(0, behind - trail), seconds);
  }

  // Over a short distance the view keeps a key's speed and then eases in, so that a released key does not lurch.
  #glide(distance: number, seconds: number) {
    const share = (constant: number) => 1 - Math.exp(-seconds / constant);
    return clamp(
      distance * share(GLIDE),
      Math.max(this.#turning.speed * seconds, Math.abs(distance) * share(CATCH_UP)),
    );
  }

  // Much of the picture must stay in sight, so the view slows down as it nears its reach, and catches up later.
  #braked(stride: number) {
    const room = this.#reach - (this.#view - this.#frame) * Math.sign(stride);
    return stride * Math.max(0, Math.min(1, room / (BRAKING_SHARE * this.#reach)));
  }
}
