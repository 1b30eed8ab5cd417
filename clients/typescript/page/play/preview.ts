// The timeline's picture of one moment, with what the world remembered then.

import { draw } from "../../src/browser/dom.js";
import { geometryOf } from "../../src/browser/media/geometry.js";
import type { Session } from "../../src/gen/worldloom/v1/session_pb.js";
import { $, element } from "../dom.js";
import { call } from "../site.js";
import { explain } from "../words.js";
import { START_IMAGE } from "../worlds.js";

const MOST_FACTS = 4;
const PICTURE_SIDE = 1280;

/** The end of a world's first `chunks`. */
interface Moment {
  session: Session;
  chunks: number;
}

/** Loads one moment at a time, since each makes the server decode from the journal, and shows only the last asked for. */
export class Preview {
  readonly #still = $("still", "canvas");
  #wanted: Moment | undefined;
  #loading = false;

  constructor() {
    $("reload-still").onclick = () => this.#load();
  }

  show(session: Session, chunks: number): void {
    if (this.#wanted?.chunks === chunks && this.#wanted.session.rewindCount === session.rewindCount) return;
    this.#wanted = { session, chunks };
    void this.#load();
  }

  clear(): void {
    this.#wanted = undefined;
    this.#erase();
    this.#still.ariaBusy = "true";
    $("no-still").hidden = true;
  }

  #erase(): void {
    this.#still.getContext("2d")?.clearRect(0, 0, this.#still.width, this.#still.height);
    $("facts").replaceChildren();
  }

  async #load(): Promise<void> {
    const moment = this.#wanted;
    if (!moment || this.#loading) return;
    this.#loading = true;
    this.#still.ariaBusy = "true";
    $("no-still").hidden = true;
    const [picture, facts] = await Promise.allSettled([pictureAt(moment), factsAt(moment)]);
    this.#loading = false;
    if (!this.#wanted) return;
    this.#erase();
    // A picture that the slider has passed is shown dimmed, so that dragging gives a glimpse of the way.
    if (picture.status === "fulfilled") draw(this.#still, picture.value);
    if (moment !== this.#wanted) return this.#load();
    if (facts.status === "fulfilled") $("facts").append(...facts.value.map((text) => element("li", {}, text)));
    if (picture.status === "rejected") $("why-no-still").textContent = explain(picture.reason);
    $("no-still").hidden = picture.status === "fulfilled";
    this.#still.ariaBusy = "false";
  }
}

async function pictureAt({ session, chunks }: Moment): Promise<ImageBitmap> {
  const picture = chunks ? ({ case: "frame", value: BigInt(lastFrame(session, chunks)) } as const) : START_IMAGE;
  const { jpeg } = await call("getThumbnail", { name: session.name, picture, maxSide: PICTURE_SIDE });
  return createImageBitmap(new Blob([jpeg.slice()]));
}

/** A delivered frame that lies after the chunks' last generated one needs the next chunk, and so belongs to that. */
function lastFrame(session: Session, chunks: number): number {
  const { secondsOf, delivered } = geometryOf(session);
  const generatedFps = session.settings?.fps ?? delivered.fps;
  return Math.floor(((Math.round(secondsOf(chunks) * generatedFps) - 1) * delivered.fps) / generatedFps);
}

/** The latest comes first, since a small screen shows only a few. */
async function factsAt({ session: { name }, chunks }: Moment): Promise<string[]> {
  if (!chunks) return [];
  const { facts } = await call("getWorldState", { name, chunk: BigInt(chunks - 1) });
  return facts
    .slice(-MOST_FACTS)
    .reverse()
    .map(({ text }) => text);
}
