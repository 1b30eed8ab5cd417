// A guess at what lies around a picture. Each edge blurs outwards into the typical colour of its row, so the sky, the
// horizon and the ground go on. An edge that was only stretched would flash a streak whenever a tree crossed it.

import { contextOf } from "../dom.js";

export const MARGIN = 5 / 8; // of the picture's width and height, on each side
const WIDTH = 96;
const HEIGHT = 64; // to which the picture is reduced
const ACROSS = WIDTH * MARGIN;
const DOWN = HEIGHT * MARGIN;
const ROW = WIDTH + 2 * ACROSS;
const KEPT = 0.88; // the share of an edge's own colour that reaches one pixel further out

export class Surround {
  canvas = new OffscreenCanvas(ROW, HEIGHT + 2 * DOWN);
  #reduced = Object.assign(contextOf(new OffscreenCanvas(WIDTH, HEIGHT)), { imageSmoothingQuality: "medium" });
  #pixels = new ImageData(this.canvas.width, this.canvas.height);

  paint(picture: CanvasImageSource) {
    this.#reduced.drawImage(picture, 0, 0, WIDTH, HEIGHT);
    const reduced = this.#reduced.getImageData(0, 0, WIDTH, HEIGHT).data;
    const data = this.#pixels.data.fill(255);
    const at = (x: number, y: number) => 4 * (y * ROW + x);
    for (let y = 0; y < HEIGHT; y++)
      data.set(reduced.subarray(4 * y * WIDTH, 4 * (y + 1) * WIDTH), at(ACROSS, DOWN + y));
    for (const colour of [0, 1, 2]) {
      const plane = data.subarray(colour);
      const typical = Float32Array.from({ length: HEIGHT }, (_, y) => middleMean(plane, at(ACROSS, DOWN + y)));
      const sideways = { along: at(0, 1), count: ACROSS, typical };
      extend(plane, at(ACROSS, DOWN), at(-1, 0), sideways);
      extend(plane, at(ACROSS + WIDTH - 1, DOWN), at(1, 0), sideways);
      const upright = (y: number) => ({
        along: at(1, 0),
        count: DOWN,
        typical: new Float32Array(ROW).fill(typical[y] ?? 0),
      });
      extend(plane, at(0, DOWN), at(0, -1), upright(0));
      extend(plane, at(0, DOWN + HEIGHT - 1), at(0, 1), upright(HEIGHT - 1));
    }
    contextOf(this.canvas).putImageData(this.#pixels, 0, 0);
  }
}

// The mean of a row's middle half, by brightness. It passes over objects as a median does, but changes smoothly.
function middleMean(plane: Uint8ClampedArray, start: number) {
  const row = new Uint8Array(WIDTH);
  for (let x = 0; x < WIDTH; x++) row[x] = plane[start + 4 * x] ?? 0;
  return (
    row
      .sort()
      .subarray(WIDTH / 4, -WIDTH / 4)
      .reduce((sum, value) => sum + value) /
    (WIDTH / 2)
  );
}

interface Lines {
  along: number;
  count: number;
  typical: Float32Array;
}

// Adds `count` lines beyond the edge that starts at index `edge`. `out` and `along` are strides in `plane`.
function extend(plane: Uint8ClampedArray, edge: number, out: number, { along, count, typical }: Lines) {
  const own = typical.map((value, index) => (plane[edge + index * along] ?? 0) - value);
  const last = own.length - 1;
  for (let beyond = 1; beyond <= count; beyond++) {
    for (let index = 0, before = own[0] ?? 0; index <= last; index++) {
      const here = own[index] ?? 0;
      const blurred = (KEPT * (before + 2 * here + (own[index + 1] ?? here))) / 4;
      own[index] = blurred;
      plane[edge + index * along + beyond * out] = (typical[index] ?? 0) + blurred;
      before = here;
    }
  }
}
