// One axis of the view, yaw or pitch. It follows the hand at once, and comes to rest where the world will.
// Times are seconds.

import { UNSEEN, clamp, unwrapped } from "./angles.js";
import { Hand } from "./hand.js";

const GLIDE = 0.06, CATCH_UP = 0.25; // time constants of settling forwards: from near, and from far
const RETURN_AFTER = 0.3, RETURN = 0.8, LEAST_RETURN_SPEED = 2; // of settling backwards
const TRAILING_GAIN = 0.65, LEANING_GAIN = 0.35;
const BRAKING_SHARE = 0.5; // of the reach, over which the view slows down
const MOST_LEAD = 120; // degrees of the hand's lead over the view that are believed when an aim is unwrapped

export class ViewAxis {
  #frame; // the heading of the frame on the screen
  #view; // the heading that the player sees
  #hand = null; // Without one, the view only follows the frames.
  #time;

  // A key turns by `speed` a second. A quantised world turns by whole `step`s, and otherwise `step` is 0.
  // The view is never more than `reach` from the frame, and the hand does not take it beyond `limit` either way.
  constructor({ speed, step, reach, limit = Infinity }, frame, now) {
    Object.assign(this, { speed, step, reach, limit: Math.max(limit, Math.abs(frame)) });
    this.#frame = this.#view = frame;
    this.#time = now;
  }

  hold(direction, now) {
    if (direction) this.#hand ??= new Hand(this, this.#view);
    this.#hand?.hold(direction, now);
  }

  move(degrees, now) {
    if (degrees) (this.#hand ??= new Hand(this, this.#view)).move(degrees, now);
  }

  sent(sequence, now) {
    this.#hand?.sent(sequence, now);
  }

  // The server says where the world will come to rest, given the inputs up to `sequence`.
  answered(sequence, aim) {
    this.#hand?.answered(sequence, unwrapped(aim, this.#view + clamp(this.#hand.heading - this.#view, MOST_LEAD)));
  }

  shown(heading, turning, sequence) {
    const frame = unwrapped(heading, this.#frame);
    if (!this.#hand) this.#view += frame - this.#frame;
    this.#frame = frame;
    if (!turning) this.#hand?.rested(sequence, frame);
  }

  // Forgets the input that the server has not answered, so that the view settles on the server's aim.
  letGo() {
    this.#hand &&= new Hand(this, this.#hand.aim);
  }

  // Forgets the aim too, so that the view goes back to the frames.
  release() {
    this.#hand = null;
  }

  // Advances the view, and returns how far it is ahead of the frame.
  shift(now) {
    const seconds = now - this.#time;
    this.#time = now;
    this.#view += this.#hand ? this.#braked(this.#stride(now, seconds)) : this.#glide(this.#frame - this.#view, seconds);
    this.#view = this.#frame + clamp(clamp(this.#view, this.limit) - this.#frame, this.reach);
    return Math.abs(this.#view - this.#frame) < UNSEEN ? 0 : this.#view - this.#frame;
  }

  #stride(now, seconds) {
    const moved = this.#hand.take(now), { aim, key, direction, restsAt, outstanding } = this.#hand, left = aim - this.#view;
    if (moved || key || now < restsAt) return this.#follow(moved, seconds);
    if (left * direction >= 0 && outstanding * direction >= 0) return this.#glide(left, seconds);
    if (outstanding) return this.#follow(0, seconds);
    // The view is past the aim: the hand asked for less than a step, or for more than the world will turn.
    // It waits for the hand to go on, and then returns too slowly to be seen as a jump.
    return now < restsAt + RETURN_AFTER ? 0 : clamp(left, Math.max(LEAST_RETURN_SPEED, Math.abs(left) / RETURN) * seconds);
  }

  // The world may round the turn down by half a step. So the view starts slower than the hand, until it trails by that much.
  // It only leans while the mouse has not asked for a step, because it will have to return if the mouse stops there.
  #follow(moved, seconds) {
    const { heading, aim, key, direction } = this.#hand, trail = this.step / 2;
    const behind = (heading - moved - this.#view) * direction;
    const leans = !key && (this.#view - aim) * direction > -UNSEEN && (heading - aim) * direction < trail;
    const gain = leans ? LEANING_GAIN : behind < trail - UNSEEN ? TRAILING_GAIN : 1;
    return moved * gain + direction * this.#glide(Math.max(0, behind - trail), seconds);
  }

  // Over a short distance the view keeps a key's speed and then eases in, so that a released key does not lurch.
  #glide(distance, seconds) {
    const share = (constant) => 1 - Math.exp(-seconds / constant);
    return clamp(distance * share(GLIDE), Math.max(this.speed * seconds, Math.abs(distance) * share(CATCH_UP)));
  }

  // Much of the picture must stay in sight, so the view slows down as it nears its reach, and catches up later.
  #braked(stride) {
    const room = this.reach - (this.#view - this.#frame) * Math.sign(stride);
    return stride * Math.max(0, Math.min(1, room / (BRAKING_SHARE * this.reach)));
  }
}
