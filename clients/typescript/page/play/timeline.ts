// The timeline shows any moment of the world's past, to rewind to or fork from. The world waits meanwhile.

import { draw } from "../../src/browser/dom.js";
import type { WorldloomPlayer } from "../../src/browser/index.js";
import { geometryOf } from "../../src/browser/media/geometry.js";
import type { Session } from "../../src/gen/worldloom/v1/session_pb.js";
import { $, element, onClick, openDialog, store } from "../dom.js";
import { thumbnail } from "../pictures.js";
import { call, pageOf } from "../site.js";
import { clock, shortTitle, titleOf } from "../words.js";
import type { Story } from "./story.js";

export function offerTimeline(player: WorldloomPlayer, story: Story): void {
  onClick($("history", "button"), async () => open(player, story, await call("getSession", { name: player.session })));
  $("timeline").onclose = () => player.resume("timeline");
}

function open(player: WorldloomPlayer, story: Story, session: Session): void {
  const { name, rewindCount } = session;
  const { secondsOf, delivered } = geometryOf(session);
  const [slider, still] = [$("moment", "input"), $("still", "canvas")];
  const length = secondsOf(Number(session.chunkCount));
  const chosenSeconds = () => secondsOf(slider.valueAsNumber);

  // Previews run one at a time, since each makes the server decode from the journal.
  async function preview(): Promise<void> {
    const chunks = slider.valueAsNumber;
    const lost = Math.round(length - chosenSeconds());
    slider.ariaValueText = $("when").textContent = `${clock(chosenSeconds())} of ${clock(length)}`;
    $("loss").textContent =
      `Rewinding deletes ${lost ? `the ${lost} s` : "what comes"} after this moment. A fork is a new world, and keeps this one.`;
    if (still.ariaBusy === "true" || !session.frameCount) return;
    still.ariaBusy = "true";
    const frame = Math.max(0, Math.min(Math.floor(chosenSeconds() * delivered.fps), Number(session.frameCount)) - 1);
    const drawing = player.getThumbnail(frame).then(async (jpeg) => draw(still, await createImageBitmap(jpeg)));
    const [, state] = await Promise.allSettled([drawing, player.getWorldState(Math.max(0, chunks - 1))]);
    const facts = state.status === "fulfilled" ? state.value.facts.slice(-4) : [];
    $("facts").replaceChildren(...facts.map(({ text }) => element("li", {}, text)));
    still.ariaBusy = "false";
    if (slider.valueAsNumber !== chunks) await preview();
  }

  onClick($("rewind", "button"), async () => {
    await call("rewindSession", { name, chunkCount: BigInt(slider.value), rewindCount });
    $("log").replaceChildren();
    story.aside(`Rewound to ${clock(chosenSeconds())}.`);
    $("timeline", "dialog").close();
    player.start();
  });

  onClick($("fork", "button"), async () => {
    const title = `${shortTitle(titleOf(session))}, from ${clock(chosenSeconds())}`;
    const fork = await call("forkSession", {
      name,
      chunkCount: BigInt(slider.value),
      title,
      requestId: crypto.randomUUID(),
    });
    store(fork.name, thumbnail(still));
    player.stop();
    await call("resumeSession", { name }).catch(console.warn); // The pause was only for the timeline.
    location.assign(pageOf(fork.name));
  });

  player.pause("timeline");
  slider.max = String(session.flaggedChunk ?? session.chunkCount); // Nothing from a flagged chunk on can be kept.
  slider.value = slider.max;
  slider.oninput = preview;
  openDialog("timeline");
  void preview();
}
