// The overlay of figures. Action to frame runs from an input to the drawing of the first frame that reflects it.
// The look's figure ends at the drawing of a shifted old frame, so the two are never mixed.

import { $ } from "./dom.js";

const WINDOW_SECONDS = 2, LATENCIES = 9;

const medianOf = (times) => (times.length ? `${Math.round(times.toSorted((a, b) => a - b)[times.length >> 1])} ms` : "–");

export class Meter {
  #frames = []; // when each was drawn
  #actions = []; // not yet seen: { sequence, time }
  #latencies = [];
  #looks = [];

  constructor(world) {
    setInterval(() => this.#show(world), 500);
  }

  acted(sequence) {
    this.#actions.push({ sequence, time: performance.now() });
  }

  looked(milliseconds) {
    this.#looks = [...this.#looks, milliseconds].slice(-LATENCIES);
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
    $("fps").textContent = `${Math.round(this.#frames.length / WINDOW_SECONDS)} fps`;
    $("latency").textContent = medianOf(this.#latencies);
    $("look-latency").textContent = $("instant").ariaPressed === "true" ? medianOf(this.#looks) : "off";
    $("buffer").textContent = `${Math.round(screen.playout.margin * 1000)} ms`;
    if (!session) return;
    $("generated").textContent = `${session.settings.width}×${session.settings.height}`;
    $("delivered").textContent = `${screen.canvas.width}×${screen.canvas.height}`;
  }
}
