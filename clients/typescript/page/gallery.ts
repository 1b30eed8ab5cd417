// The first page: worlds to start, and worlds to resume.

import { whyUnplayable } from "../src/browser/status.js";
import { $ } from "./dom.js";
import { keepTrying } from "./gallery/retry.js";
import { SavedWorlds } from "./gallery/saved.js";
import { offerStarting } from "./gallery/starting.js";
import { call, setUp } from "./site.js";
import { explain } from "./words.js";

async function whatIsOffered() {
  const { examples } = await setUp();
  const [model] = (await call("listModels", {})).models;
  if (!model) throw new Error("the server has no model yet");
  return { model, examples };
}

export async function showGallery(): Promise<void> {
  $("notice").textContent = whyUnplayable();
  if (whyUnplayable()) return;
  const { model, examples } = await keepTrying(whatIsOffered, (error) => {
    $("notice").textContent = `${explain(error)} Trying again…`;
  });
  $("notice").textContent = "";
  offerStarting(model, examples);
  $("content").hidden = false;
  void new SavedWorlds().refresh();
  const wanted = new URLSearchParams(location.hash.slice(1)).get("start");
  history.replaceState(null, "", "/"); // so that going back does not start another
  document.getElementById(`example-${wanted}`)?.click();
}
