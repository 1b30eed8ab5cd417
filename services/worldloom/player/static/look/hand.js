// The heading that the player has asked for on one axis: the server's last aim, and the input that it has yet to answer.

import { UNSEEN, clamp } from "./angles.js";

const MOUSE_REST = 0.04; // seconds after which a mouse counts as still
const HEAD_START = 0.02; // seconds of turning that a press shows at once, so that the very next picture moves

export class Hand {
  heading;
  aim; // where the server last said that the world will come to rest
  key = 0; // the direction of the key that is down
  direction = 0; // of the last movement
  restsAt = 0;
  #keyTime = 0;
  #fresh = 0; // movement that the view has not taken
  #unsent = 0; // and that no message has carried
  #unanswered = []; // messages with movement in them: { sequence, degrees }
  #lastSent = Infinity; // the sequence of the last such message
  #remainder = 0; // of the mouse's movement, less than a step, which the server keeps for the next movement
  #keyed = false; // a key has turned since the server last answered everything

  constructor({ speed, step, limit }, heading) {
    Object.assign(this, { speed, step, limit, heading, aim: heading });
  }

  get outstanding() {
    return this.#unanswered.reduce((sum, { degrees }) => sum + degrees, this.#unsent);
  }

  hold(direction, now) {
    this.#countKey(now);
    if (direction === this.key) return;
    this.key = direction;
    this.#turn(direction * UNSEEN, now); // A tap counts even if the clock has not moved.
    this.#fresh += direction * this.speed * HEAD_START;
    if (direction && !this.#keyed) [this.heading, this.#keyed] = [this.heading - this.#remainder, true];
  }

  move(degrees, now) {
    this.#turn(degrees, now + MOUSE_REST);
  }

  // Returns the movement since the last call.
  take(now) {
    this.#countKey(now);
    const fresh = this.#fresh;
    this.#fresh = 0;
    return fresh;
  }

  sent(sequence, now) {
    this.#countKey(now);
    if (!this.#unsent) return;
    this.#unanswered.push({ sequence, degrees: this.#unsent });
    [this.#unsent, this.#lastSent] = [0, sequence];
  }

  answered(sequence, aim) {
    const waiting = this.#unanswered.length;
    this.#unanswered = this.#unanswered.filter((message) => message.sequence > sequence);
    this.aim = aim;
    // The server also speaks unasked while a key is down. That aim holds time which is still outstanding here.
    if (this.key || (waiting && waiting === this.#unanswered.length)) return;
    // An aim is rounded to a step, so a mouse is wrong only by what lies outside that step. A key turns by whole steps.
    const expected = aim + this.outstanding;
    if (!this.#keyed) this.#remainder = clamp(this.heading - expected, this.step / 2);
    this.#keyed &&= this.#unanswered.length > 0;
    this.heading = expected + (this.#keyed ? 0 : this.#remainder);
  }

  // The world did not turn in a frame that reflects `sequence`. If that is all the input, it is at its aim.
  rested(sequence, heading) {
    if (sequence >= this.#lastSent && !this.key && !this.#unsent) this.answered(sequence, heading);
  }

  #countKey(now) {
    this.#turn(this.key * this.speed * (now - this.#keyTime), now);
    this.#keyTime = now;
  }

  #turn(degrees, restsAt) {
    if (!degrees) return;
    this.heading = clamp(this.heading + degrees, this.limit);
    this.#fresh += degrees;
    this.#unsent += degrees;
    [this.direction, this.restsAt] = [Math.sign(degrees), restsAt];
  }
}
