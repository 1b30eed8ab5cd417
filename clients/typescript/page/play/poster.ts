// The picture that stands for a world until its video comes.

import type { WorldloomPlayer } from "../../src/browser/index.js";
import { element } from "../dom.js";
import { thumbnailOf } from "../worlds.js";

/** Show the picture of the world's card, which the server has at hand, while the world starts or waits in the queue. */
export function showPoster(player: WorldloomPlayer): void {
  const poster = element("img", { slot: "poster", alt: "", hidden: true });
  player.append(poster);
  thumbnailOf(player.session)
    .then((src) => Object.assign(poster, { src, hidden: false }))
    .catch(console.warn);
  let rewindCount: bigint | undefined;
  player.addEventListener("attached", ({ detail }) => {
    rewindCount ??= detail.rewindCount;
    if (detail.rewindCount !== rewindCount) poster.remove();
  });
  player.addEventListener("frame", () => poster.remove(), { once: true });
  player.addEventListener("ended", ({ detail }) => detail.error?.reason === "MODERATION_REFUSED" && poster.remove());
}
