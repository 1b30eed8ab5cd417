// Action to frame runs from an input to the drawing of the first frame that reflects it.
// The look's figure ends at the drawing of a shifted old frame, so the two are never mixed.

const WINDOW_SECONDS = 2;
const LATENCIES = 9;

export interface Stats {
  /** Frames drawn a second, over the last two. */
  fps: number;
  /** The median of the last nine, if there has been one. */
  actionToFrameMs: number | undefined;
  /** From a look to the first shifted picture. It says nothing of the model's speed. */
  lookMs: number | undefined;
  /** How early frames are meant to arrive. */
  bufferMs: number;
}

const medianOf = (times: number[]) => times.toSorted((a, b) => a - b)[times.length >> 1];
const isRecent = (time: number) => time > performance.now() - WINDOW_SECONDS * 1000;

export class Meter {
  #frames: number[] = []; // when each was drawn
  #actions: { sequence: bigint; time: number }[] = []; // not yet seen
  #latencies: number[] = [];
  #looks: number[] = [];

  acted(sequence: bigint): void {
    this.#actions.push({ sequence, time: performance.now() });
  }

  looked(milliseconds: number): void {
    this.#looks = [...this.#looks, milliseconds].slice(-LATENCIES);
  }

  forget(): void {
    this.#actions = [];
  }

  shown(inputSequence: bigint): void {
    const now = performance.now();
    const [first] = this.#actions;
    this.#frames = [...this.#frames.filter(isRecent), now];
    if (first && first.sequence <= inputSequence)
      this.#latencies = [...this.#latencies, now - first.time].slice(-LATENCIES);
    this.#actions = this.#actions.filter(({ sequence }) => sequence > inputSequence);
  }

  stats(bufferSeconds: number): Stats {
    return {
      fps: this.#frames.filter(isRecent).length / WINDOW_SECONDS,
      actionToFrameMs: medianOf(this.#latencies),
      lookMs: medianOf(this.#looks),
      bufferMs: bufferSeconds * 1000,
    };
  }
}
