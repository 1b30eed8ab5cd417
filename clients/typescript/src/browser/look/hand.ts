// The heading that the player has asked for on one axis: the server's last aim, and the input that it has yet to answer.

import { clamp, UNSEEN } from "./angles.js";

const MOUSE_REST = 0.04; // seconds after which a mouse counts as still
const HEAD_START = 0.02; // seconds of turning that a press shows at once, so that the very next picture moves

export interface Turning {
  /** Degrees that a key turns in a second. */
  speed: number;
  /** A quantised world turns by whole steps. For any other this is 0. */
  step: number;
  /** The hand does not take the view beyond this, either way. */
  limit: number;
}

export class Hand {
  readonly #turning: Turning;
  heading: number;
  aim: number; // where the server last said that the world will come to rest
  key = 0; // the direction of the key that is down
  direction = 0; // of the last movement
  restsAt = 0;
  #keyTime = 0;
  #fresh = 0; // movement that the view has not taken
  #unsent = 0; // and that no message has carried
  #unanswered: { sequence: number; degrees: number }[] = []; // messages with movement in them
  #lastSent = Infinity; // the sequence of the last such message
  #remainder = 0; // of the mouse's movement, less than a step, which the server keeps for the next movement
  #keyed = false; // a key has turned since the server last answered everything

  constructor(turning: Turning, heading: number) {
    this.#turning = turning;
    this.heading = this.aim = heading;
  }

  get outstanding() {
    return this.#unanswered.reduce((sum, { degrees }) => sum + degrees, this.#unsent);
  }

  hold(direction: number, now: number) {
    this.#countKey(now);
    if (direction === this.key) return;
    this.key = direction;
    this.#turn(direction * UNSEEN, now); // A tap counts even if the clock has not moved.
    this.#fresh += direction * this.#turning.speed * HEAD_START;
    if (direction && !this.#keyed) [this.heading, this.#keyed] = [this.heading - this.#remainder, true];
  }

  move(degrees: number, now: number) {
    this.#turn(degrees, now + MOUSE_REST);
  }

  // Returns the movement since the last call.
  take(now: number) {
    this.#countKey(now);
    const fresh = this.#fresh;
    this.#fresh = 0;
    return fresh;
  }

  sent(sequence: number, now: number) {
    this.#countKey(now);
    if (!this.#unsent) return;
    this.#unanswered.push({ sequence, degrees: this.#unsent });
    [this.#unsent, this.#lastSent] = [0, sequence];
  }

  answered(sequence: number, aim: number) {
    const waiting = this.#unanswered.length;
    this.#unanswered = this.#unanswered.filter((message) => message.sequence > sequence);
    this.aim = aim;
    // The server also speaks unasked while a key is down. That aim holds time which is still outstanding here.
    if (this.key || (waiting && waiting === this.#unanswered.length)) return;
    // An aim is rounded to a step, so a mouse is wrong only by what lies outside that step. A key turns by whole steps.
    const expected = aim + this.outstanding;
    if (!this.#keyed) this.#remainder = clamp(this.heading - expected, this.#turning.step / 2);
    this.#keyed &&= this.#unanswered.length > 0;
    this.heading = expected + (this.#keyed ? 0 : this.#remainder);
  }

  // The world did not turn in a frame that reflects `sequence`. If that is all the input, it is at its aim.
  rested(sequence: number, heading: number) {
    if (sequence >= this.#lastSent && !this.key && !this.#unsent) this.answered(sequence, heading);
  }

  #countKey(now: number) {
    this.#turn(this.key * this.#turning.speed * (now - this.#keyTime), now);
    this.#keyTime = now;
  }

  #turn(degrees: number, restsAt: number) {
    if (!degrees) return;
    this.heading = clamp(this.heading + degrees, this.#turning.limit);
    this.#fresh += degrees;
    this.#unsent += degrees;
    [this.direction, this.restsAt] = [Math.sign(degrees), restsAt];
  }
}
