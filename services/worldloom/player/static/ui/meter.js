// The overlay of figures. Latency runs from an input to the drawing of the first frame that reflects it.

import { $ } from "./dom.js";

const WINDOW_SECONDS = 2, LATENCIES = 9;

export class Meter {
  #frames = []; // when each was drawn
  #actions = []; // not yet seen: { sequence, time }
  #latencies = [];

  constructor(world) {
    setInterval(() => this.#show(world), 500);
  }

  acted(sequence) {
    this.#actions.push({ sequence, time: performance.now() });
  }

  forget() {
    this.#actions = [];
  }

  shown({ inputSequence }) {
    const now = performance.now(), [first] = this.#actions;
    this.#frames.push(now);
    if (first?.sequence <= inputSequence) this.#latencies = [...this.#latencies, now - first.time].slice(-LATENCIES);
    this.#actions = this.#actions.filter(({ sequence }) => sequence > inputSequence);
  }

  #show({ screen, session }) {
    this.#frames = this.#frames.filter((time) => time > performance.now() - WINDOW_SECONDS * 1000);
    const median = this.#latencies.toSorted((a, b) => a - b)[this.#latencies.length >> 1];
    $("fps").textContent = `${Math.round(this.#frames.length / WINDOW_SECONDS)} fps`;
    $("latency").textContent = median === undefined ? "–" : `${Math.round(median)} ms`;
    $("buffer").textContent = `${Math.round(screen.playout.margin * 1000)} ms`;
    if (!session) return;
    $("generated").textContent = `${session.settings.width}×${session.settings.height}`;
    $("delivered").textContent = `${screen.canvas.width}×${screen.canvas.height}`;
  }
}
