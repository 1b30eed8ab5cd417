/** An API key or a session token, and the way to a new one. */

import { ApiError } from "./errors.js";

/**
 * A function is asked at first, and again when the server no longer takes its last answer. What it throws ends the
 * call or the stream, but an UnavailableError counts as an outage.
 */
export type TokenSource = string | (() => string | Promise<string>);

export class Credential {
  readonly #source: TokenSource;
  #value: string | undefined;
  #asking: Promise<string> | undefined;

  /** `first` is used until it is refused, which saves asking `source` for a token that is at hand. */
  constructor(source: TokenSource, first?: string) {
    this.#source = source;
    this.#value = typeof source === "string" ? source : first;
  }

  async get(): Promise<string> {
    if (this.#value !== undefined) return this.#value;
    // Calls that are refused together share one question.
    this.#asking ??= this.#ask().finally(() => {
      this.#asking = undefined;
    });
    return this.#asking;
  }

  /** If a new token could cure this error, forget the one that was `used` and return true. */
  expire(used: string, error: unknown): boolean {
    const curable = error instanceof ApiError && error.reason === "UNAUTHENTICATED" && typeof this.#source !== "string";
    if (curable && this.#value === used) this.#value = undefined;
    return curable;
  }

  async #ask(): Promise<string> {
    const value = typeof this.#source === "string" ? this.#source : await this.#source();
    if (typeof value !== "string") throw new TypeError(`the token function must give a string, not ${typeof value}`);
    this.#value = value;
    return value;
  }
}
