// The world's latest frame, for a screen that no video has reached.

import { draw } from "./dom.js";
import { persist } from "./retry.js";

/** A past frame costs a decoder a chunk's work, so it is fetched at most once, and not after video has come. */
export class Poster {
  readonly #canvas: HTMLCanvasElement;
  readonly #fetch: () => Promise<Blob>;
  #wanted = new AbortController();
  #asked = false;

  constructor(canvas: HTMLCanvasElement, fetch: () => Promise<Blob>, closed: AbortSignal) {
    this.#canvas = canvas;
    this.#fetch = fetch;
    closed.addEventListener("abort", () => this.covered());
  }

  show(): void {
    if (this.#asked) return;
    this.#asked = true;
    const { signal } = this.#wanted;
    void persist(async () => {
      const picture = await createImageBitmap(await this.#fetch());
      if (!signal.aborted) draw(this.#canvas, picture);
    }, signal);
  }

  /** Video is on the screen. */
  covered(): void {
    this.#wanted.abort();
  }

  /** The screen is blank again, and a picture that is on its way is out of date. */
  reset(): void {
    this.#wanted.abort();
    this.#wanted = new AbortController();
    this.#asked = false;
  }
}
