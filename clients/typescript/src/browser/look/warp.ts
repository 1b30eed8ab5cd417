// Draws the screen's picture shifted, on a canvas that lies over it. The screen itself always holds the real frame.

import { contextOf } from "../dom.js";
import { MARGIN, Surround } from "./surround.js";

const LEAST_WIDTH = 640; // so that a small picture can move by less than its own pixels

export class Warp {
  readonly screen: HTMLCanvasElement;
  readonly canvas: HTMLCanvasElement;
  #surround = new Surround();
  #stale = true; // the surround is that of an earlier frame
  #drawn = "";

  constructor(screen: HTMLCanvasElement, canvas: HTMLCanvasElement) {
    this.screen = screen;
    this.canvas = canvas;
  }

  frameChanged() {
    this.#stale = true;
  }

  // The first drawing is several times slower than the rest, so it is done before anybody waits for it.
  warmUp() {
    this.draw(0.1, 0);
    this.draw(0, 0);
  }

  // `right` and `down` are shares of the picture's width and height.
  draw(right: number, down: number) {
    const { screen, canvas } = this;
    const scale = Math.ceil(LEAST_WIDTH / screen.width);
    const width = screen.width * scale;
    const height = screen.height * scale;
    const x = Math.round(right * width);
    const y = Math.round(down * height);
    canvas.hidden = !x && !y;
    if (canvas.hidden || (!this.#stale && this.#drawn === `${x} ${y}`)) return;
    if (this.#stale) this.#surround.paint(screen);
    [this.#stale, this.#drawn] = [false, `${x} ${y}`];
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = contextOf(canvas, { alpha: false });
    const whole = 1 + 2 * MARGIN;
    context.drawImage(this.#surround.canvas, x - MARGIN * width, y - MARGIN * height, whole * width, whole * height);
    context.drawImage(screen, x, y, width, height);
  }
}
