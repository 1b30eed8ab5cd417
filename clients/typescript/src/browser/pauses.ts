// A world stands still in two ways. The user's pause is stored with the world, so it outlasts the page. A hidden tab
// or a page's own reason only suspends it, which ends with the stream.

import { UnavailableError } from "../errors.js";
import type { Situation, State } from "./status.js";

const RETRY_SECONDS = 1;
// A world that is paused loses its place in the queue, so a pause waits until the world is past it.
const PAST_THE_QUEUE: State[] = ["playing", "paused", "parked", "recovering"];

export interface PauseCalls {
  store(paused: boolean): Promise<unknown>;
  suspend(suspended: boolean): void;
  /** `paused` has gone back to what is stored. */
  refused(): void;
}

/** Owns what the user and the page wish, and tells the server as soon as it can take that. */
export class Pauses {
  readonly #reasons = new Set<string>();
  readonly #calls: PauseCalls;
  readonly #signal: AbortSignal;
  #state: State = "idle";
  #stored = false;
  #wish: boolean | undefined; // the user's, until it is stored
  #storing = false;
  #suspended = false; // as the present connection was last told

  constructor(calls: PauseCalls, signal: AbortSignal) {
    this.#calls = calls;
    this.#signal = signal;
    document.addEventListener("visibilitychange", () => this.#suspend(), { signal });
  }

  /** The user's pause, whichever page or backend made it. */
  get paused(): boolean {
    return this.#wish ?? this.#stored;
  }

  set paused(paused: boolean) {
    this.#wish = paused;
    void this.#store();
  }

  add(reason: string): void {
    this.#reasons.add(reason);
    this.#suspend();
  }

  remove(reason: string): void {
    this.#reasons.delete(reason);
    this.#suspend();
  }

  /** A new connection starts without a suspension. */
  attached(): void {
    this.#suspended = false;
  }

  follow({ state, suspended }: Situation): void {
    this.#state = state;
    if (state === "paused") this.#stored = !suspended;
    else if (["playing", "queued", "parked", "finished"].includes(state)) this.#stored = false;
    if (state === "stopped" || state === "finished") this.#wish = undefined;
    this.#suspend();
    void this.#store();
  }

  #suspend(): void {
    const wanted = this.#reasons.size > 0 || document.hidden;
    if (wanted === this.#suspended || (wanted && !PAST_THE_QUEUE.includes(this.#state))) return;
    this.#suspended = wanted;
    this.#calls.suspend(wanted);
  }

  // One call runs at a time, so that the last wish is the one that stands.
  async #store(): Promise<void> {
    const wish = this.#wish;
    if (wish === undefined || this.#storing || this.#signal.aborted) return;
    if (wish && !PAST_THE_QUEUE.includes(this.#state)) return;
    this.#storing = true;
    try {
      await this.#calls.store(wish);
      this.#stored = wish;
      if (this.#wish === wish) this.#wish = undefined;
    } catch (error) {
      if (error instanceof UnavailableError) await new Promise((wake) => setTimeout(wake, RETRY_SECONDS * 1000));
      else this.#giveUp(error);
    }
    this.#storing = false;
    await this.#store();
  }

  #giveUp(error: unknown): void {
    console.warn(error);
    this.#wish = undefined;
    this.#calls.refused();
  }
}
