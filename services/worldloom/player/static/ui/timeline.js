// The timeline shows any moment of the world's past, to rewind to or fork from. The world waits meanwhile.

import { $, attempt, element, openDialog, stored } from "./dom.js";
import { secondsOf } from "../media/geometry.js";
import { thumbnail } from "../media/pictures.js";
import { clock, shortTitle, titleOf } from "./words.js";

export function offerTimeline(world) {
  const { api, name } = world, slider = $("moment");
  let session, previewing = false;
  const seconds = (chunks) => secondsOf(chunks, session.settings);

  // Previews run one at a time, since each makes the server decode from the journal.
  async function preview() {
    const chunks = slider.valueAsNumber, fps = session.delivery?.fps || session.settings.fps;
    slider.ariaValueText = $("when").textContent = `${clock(seconds(chunks))} of ${clock(seconds(session.chunkCount))}`;
    const lost = Math.round(seconds(session.chunkCount) - seconds(chunks));
    $("loss").textContent = `Rewinding deletes ${lost ? `the ${lost} s` : "what comes"} after this moment. A fork is a new world, and keeps this one.`;
    if (previewing || !session.frameCount) return;
    previewing = $("still").ariaBusy = true;
    const frame = Math.max(0, Math.min(Math.floor(seconds(chunks) * fps), session.frameCount) - 1);
    const [, state] = await Promise.allSettled([
      world.drawStill(frame, $("still"), () => true),
      api.call("GetWorldState", { name, chunk: Math.max(0, chunks - 1) }),
    ]);
    $("facts").replaceChildren(...(state.value?.facts.slice(-4) ?? []).map(({ text }) => element("li", {}, text)));
    previewing = $("still").ariaBusy = false;
    if (slider.valueAsNumber !== chunks) preview();
  }

  $("history").onclick = () => attempt($("history"), async () => {
    session = await api.call("GetSession", { name });
    world.hold("timeline", true);
    slider.max = session.chunkCount;
    slider.value = session.chunkCount;
    openDialog($("timeline"));
    preview();
  });
  slider.oninput = preview;
  $("timeline").onclose = () => world.hold("timeline", false);

  $("rewind").onclick = () => attempt($("rewind"), async () => {
    await api.call("RewindSession", { name, chunkCount: slider.valueAsNumber, rewindCount: session.rewindCount });
    $("log").replaceChildren(element("li", { className: "aside" }, `Rewound to ${clock(seconds(slider.valueAsNumber))}.`));
    $("timeline").close();
    world.start();
  });

  $("fork").onclick = () => attempt($("fork"), async () => {
    const title = `${shortTitle(titleOf(session))}, from ${clock(seconds(slider.valueAsNumber))}`;
    const fork = await api.call("ForkSession", { name, chunkCount: slider.valueAsNumber, title, requestId: crypto.randomUUID() });
    stored(fork.name, thumbnail($("still")));
    await api.call("ResumeSession", { name }).catch(console.warn); // The pause was only for the timeline.
    location.hash = `world=${fork.name.split("/")[1]}`;
  });
}
