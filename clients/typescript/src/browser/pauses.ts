// Pauses a world while its page has a reason to, or is hidden.

import { AccessError } from "../errors.js";
import type { State } from "./status.js";

const HIDDEN_SECONDS = 1;
const RETRY_SECONDS = 1;

/** Owns the reasons to be paused. It undoes only its own pauses, so one from the backend stands. */
export class Pauses {
  readonly #reasons = new Set<string>();
  readonly #setPaused: (paused: boolean) => Promise<unknown>;
  readonly #signal: AbortSignal;
  #state: State = "idle";
  #mayResume = true; // A pause from before play began was left by a page that has gone.
  #calls = Promise.resolve();

  constructor(setPaused: (paused: boolean) => Promise<unknown>, signal: AbortSignal) {
    this.#setPaused = setPaused;
    this.#signal = signal;
    // A tab that is closed is hidden first, and should leave no pause behind.
    const later = () => setTimeout(() => this.#match(), document.hidden ? HIDDEN_SECONDS * 1000 : 0);
    document.addEventListener("visibilitychange", later, { signal });
  }

  add(reason: string): void {
    this.#reasons.add(reason);
    this.#match();
  }

  remove(reason: string): void {
    this.#reasons.delete(reason);
    this.#mayResume ||= this.#state === "paused";
    this.#match();
  }

  follow(state: State): void {
    if (state === "playing" && this.#state !== state) this.#mayResume = false;
    this.#state = state;
    this.#match();
  }

  // A world is paused only once it plays, because a paused one loses its place in the queue.
  #match(): void {
    const call = async () => {
      const wanted = this.#reasons.size > 0 || document.hidden;
      const due = wanted ? this.#state === "playing" : this.#state === "paused" && this.#mayResume;
      if (!due || this.#signal.aborted) return;
      this.#mayResume = true;
      await this.#setPaused(wanted);
    };
    this.#calls = this.#calls.then(call).catch((error) => {
      if (!(error instanceof AccessError)) setTimeout(() => this.#match(), RETRY_SECONDS * 1000);
    });
  }
}
