// The overlay of figures.

import type { WorldloomPlayer } from "../../src/browser/index.js";
import { geometryOf } from "../../src/browser/media/geometry.js";
import { $ } from "../dom.js";

const milliseconds = (time?: number) => (time === undefined ? "–" : `${Math.round(time)} ms`);
const size = ({ width, height }: { width: number; height: number }) => `${width}×${height}`;

export function showFigures(player: WorldloomPlayer): void {
  setInterval(() => {
    const { stats, info } = player;
    if (!stats) return;
    $("fps").textContent = `${Math.round(stats.fps)} fps`;
    $("latency").textContent = milliseconds(stats.actionToFrameMs);
    $("look-latency").textContent = player.instantLook ? milliseconds(stats.lookMs) : "off";
    $("buffer").textContent = milliseconds(stats.bufferMs);
    if (!info) return;
    $("generated").textContent = size(geometryOf(info).generated);
    $("delivered").textContent = size(player.canvas);
  }, 500);
}
