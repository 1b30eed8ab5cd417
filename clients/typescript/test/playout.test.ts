import assert from "node:assert/strict";
import { test } from "node:test";
import { Playout } from "../src/browser/media/playout.js";
import { seeded } from "./seeded.js";

test("the buffer grows with jitter, and shrinks when that ends", () => {
  const random = seeded(0);
  const playout = new Playout();
  const chunks = Array.from({ length: 120 }, (_, chunk) => {
    const delay = 0.2 + (chunk < 60 ? random(300) / 1000 : 0);
    const late = playout.origin !== null && delay > playout.origin;
    playout.arrived(chunk, chunk + delay, 0);
    const wait = (playout.origin ?? Number.NaN) - delay;
    playout.chunkEnded();
    return { late, wait };
  });
  const [rough, calm] = [chunks.slice(0, 60), chunks.slice(60)];
  assert.ok(chunks.every(({ wait }) => wait >= 0));
  assert.ok(rough.filter(({ late }) => late).length <= 6 && !calm.some(({ late }) => late));
  assert.ok(rough.some(({ wait }) => wait > 0.25) && calm.slice(-1).every(({ wait }) => wait < 0.12));
});
