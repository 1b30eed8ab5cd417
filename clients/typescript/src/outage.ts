/** The rule for trying again, which calls, Play streams and watches share. */

import type { ApiError } from "./errors.js";

const FIRST_PAUSE = 0.05;
const LONGEST_PAUSE = 1;
export const MISSED_HEARTBEATS = 3;

export interface Patience {
  /** How long an outage may last. */
  readonly seconds: number;
  /** Each address gets its try before there is any pause. */
  readonly addressCount: number;
}

/** A run of failures. Each round of the addresses ends in a longer pause. */
export class Outage {
  readonly #patience: Patience;
  #start = 0;
  #failures = 0;

  constructor(patience: Patience) {
    this.#patience = patience;
  }

  end(): void {
    this.#failures = 0;
  }

  /** Count a failure. Return the seconds to wait before the next try, or undefined if it is time to give up. */
  failed(error: ApiError): number | undefined {
    const now = performance.now() / 1000;
    if (this.#failures++ === 0) this.#start = now;
    const rounds = this.#failures / this.#patience.addressCount;
    const left = this.#start + this.#patience.seconds - now;
    const roundIsOver = Number.isInteger(rounds);
    if (roundIsOver && left <= 0) return undefined;
    const backoff = roundIsOver ? Math.min(FIRST_PAUSE * 2 ** (rounds - 1), LONGEST_PAUSE) : 0;
    // The jitter keeps the clients of a dead router from all coming back at once.
    const pause = Math.max(error.retryAfter ?? 0, backoff) * (1 + Math.random() / 3);
    return Math.max(0, Math.min(pause, left));
  }
}
