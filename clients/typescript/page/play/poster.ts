// The picture that stands for a world until its video comes.

import type { WorldloomPlayer } from "../../src/browser/index.js";
import { geometryOf } from "../../src/browser/media/geometry.js";
import { element, store, stored } from "../dom.js";
import { thumbnail } from "../pictures.js";

const SECONDS_PER_THUMBNAIL = 5;

/** The gallery shows the last picture that this browser saw of each world, and so does the page until video comes. */
export function showPoster(player: WorldloomPlayer): void {
  const poster = element("img", { slot: "poster", alt: "", src: stored(player.session) ?? "" });
  if (stored(player.session)) player.append(poster);
  let shown = false;
  player.addEventListener("frame", () => {
    shown = true;
    poster.remove();
  });
  player.addEventListener("chunk", ({ detail: { chunk } }) => {
    const every = player.info && Math.ceil(SECONDS_PER_THUMBNAIL / geometryOf(player.info).chunkSeconds);
    if (shown && every && Number(chunk) % every === 0) store(player.session, thumbnail(player.canvas));
  });
  player.addEventListener("ended", ({ detail }) => {
    if (detail.error?.reason !== "MODERATION_REFUSED") return;
    store(player.session, null);
    poster.remove();
  });
}
