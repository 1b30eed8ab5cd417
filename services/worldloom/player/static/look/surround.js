// A guess at what lies around a picture. Each edge blurs outwards into the typical colour of its row, so the sky, the
// horizon and the ground go on. An edge that was only stretched would flash a streak whenever a tree crossed it.

export const MARGIN = 5 / 8; // of the picture's width and height, on each side
const WIDTH = 96, HEIGHT = 64; // to which the picture is reduced
const ACROSS = WIDTH * MARGIN, DOWN = HEIGHT * MARGIN, ROW = WIDTH + 2 * ACROSS;
const KEPT = 0.88; // the share of an edge's own colour that reaches one pixel further out

export class Surround {
  canvas = new OffscreenCanvas(ROW, HEIGHT + 2 * DOWN);
  #reduced = Object.assign(new OffscreenCanvas(WIDTH, HEIGHT).getContext("2d"), { imageSmoothingQuality: "medium" });
  #pixels = new ImageData(this.canvas.width, this.canvas.height);

  paint(picture) {
    this.#reduced.drawImage(picture, 0, 0, WIDTH, HEIGHT);
    const reduced = this.#reduced.getImageData(0, 0, WIDTH, HEIGHT).data, data = this.#pixels.data.fill(255);
    const at = (x, y) => 4 * (y * ROW + x);
    for (let y = 0; y < HEIGHT; y++) data.set(reduced.subarray(4 * y * WIDTH, 4 * (y + 1) * WIDTH), at(ACROSS, DOWN + y));
    for (const colour of [0, 1, 2]) {
      const plane = data.subarray(colour);
      const typical = Float32Array.from({ length: HEIGHT }, (_, y) => middleMean(plane, at(ACROSS, DOWN + y)));
      const sideways = { along: at(0, 1), count: ACROSS, typical };
      extend(plane, at(ACROSS, DOWN), at(-1, 0), sideways);
      extend(plane, at(ACROSS + WIDTH - 1, DOWN), at(1, 0), sideways);
      const upright = (y) => ({ along: at(1, 0), count: DOWN, typical: new Float32Array(ROW).fill(typical[y]) });
      extend(plane, at(0, DOWN), at(0, -1), upright(0));
      extend(plane, at(0, DOWN + HEIGHT - 1), at(0, 1), upright(HEIGHT - 1));
    }
    this.canvas.getContext("2d").putImageData(this.#pixels, 0, 0);
  }
}

// The mean of a row's middle half, by brightness. It passes over objects as a median does, but changes smoothly.
function middleMean(plane, start) {
  const row = new Uint8Array(WIDTH);
  for (let x = 0; x < WIDTH; x++) row[x] = plane[start + 4 * x];
  return row.sort().subarray(WIDTH / 4, -WIDTH / 4).reduce((sum, value) => sum + value) / (WIDTH / 2);
}

// Adds `count` lines beyond the edge that starts at index `edge`. `out` and `along` are strides in `plane`.
function extend(plane, edge, out, { along, count, typical }) {
  const own = typical.map((value, index) => plane[edge + index * along] - value), last = own.length - 1;
  for (let beyond = 1; beyond <= count; beyond++) {
    for (let index = 0, before = own[0]; index <= last; index++) {
      const here = own[index];
      own[index] = (KEPT * (before + 2 * here + own[Math.min(index + 1, last)])) / 4;
      plane[edge + index * along + beyond * out] = typical[index] + own[index];
      before = here;
    }
  }
}
