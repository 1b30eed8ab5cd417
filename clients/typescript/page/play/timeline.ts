// The timeline shows any moment of the world's past, to rewind to or fork from. The world waits meanwhile.

import type { WorldloomPlayer } from "../../src/browser/index.js";
import { geometryOf } from "../../src/browser/media/geometry.js";
import type { Session } from "../../src/gen/worldloom/v1/session_pb.js";
import { $, attempt, openDialog } from "../dom.js";
import { call } from "../site.js";
import { clock, explain, secondsAt, shortTitle, titleOf } from "../words.js";
import { enterNew } from "../worlds.js";
import { Preview } from "./preview.js";
import type { Story } from "./story.js";

const RETRY_SECONDS = 2;
const FORK = "Fork of ";

export function offerTimeline(player: WorldloomPlayer, story: Story): void {
  const timeline = new Timeline(player, story);
  $("history").onclick = () => timeline.open();
}

/** Owns the dialog. A pause lets the chunk in progress finish, so it reads the world again whenever that changes. */
class Timeline {
  readonly #player: WorldloomPlayer;
  readonly #story: Story;
  readonly #dialog = $("timeline", "dialog");
  readonly #slider = $("moment", "input");
  readonly #preview = new Preview();
  #session: Session | undefined;
  #readings = 0; // counts them, so that only the latest is used
  #settled = false; // The world had stopped growing when it was last read.
  #acting = false; // A rewind or a fork is under way.

  constructor(player: WorldloomPlayer, story: Story) {
    this.#player = player;
    this.#story = story;
    player.addEventListener("status", () => this.#read());
    player.addEventListener("chunk", () => this.#read());
    this.#slider.oninput = () => this.#show();
    $("rewind").onclick = () => this.#act("rewind", (session) => this.#rewind(session));
    $("fork").onclick = () => this.#act("fork", (session) => this.#fork(session));
    this.#dialog.onclose = () => this.#dialog.open || player.resume("timeline");
  }

  open(): void {
    if (this.#dialog.open) return;
    this.#session = undefined;
    this.#slider.max = "0";
    this.#preview.clear();
    this.#show();
    this.#player.pause("timeline");
    openDialog("timeline");
    void this.#read();
  }

  async #read(): Promise<void> {
    if (!this.#dialog.open) return;
    const reading = ++this.#readings;
    const settled = this.#player.status.state !== "playing";
    const [answer] = await Promise.allSettled([call("getSession", { name: this.#player.session })]);
    if (reading !== this.#readings) return;
    $("unread").textContent = answer.status === "rejected" ? explain(answer.reason) : "";
    if (answer.status === "rejected") {
      setTimeout(() => reading === this.#readings && this.#read(), RETRY_SECONDS * 1000);
      return;
    }
    const { flaggedChunk, chunkCount } = answer.value;
    const atEnd = this.#slider.value === this.#slider.max;
    this.#slider.max = String(flaggedChunk ?? chunkCount); // Nothing from a flagged chunk on can be kept.
    if (atEnd) this.#slider.value = this.#slider.max;
    const first = !this.#session;
    this.#session = answer.value;
    this.#settled = settled;
    this.#show();
    if (first) this.#slider.focus();
  }

  #show(): void {
    const [session, chunks] = [this.#session, this.#slider.valueAsNumber];
    const ready = session && this.#settled && !this.#acting;
    this.#slider.disabled = !session || this.#acting;
    $("fork", "button").disabled = !ready;
    $("rewind", "button").disabled = !ready || chunks >= session.chunkCount;
    const when = session && `${clock(secondsAt(session, chunks))} of ${clock(secondsAt(session, session.chunkCount))}`;
    this.#slider.ariaValueText = $("when").textContent = when ?? "";
    $("loss").textContent = session ? lossAt(session, chunks) : "";
    if (!session) return;
    const { width, height } = geometryOf(session).delivered;
    $("still").style.aspectRatio = `${width} / ${height}`;
    this.#preview.show(session, chunks);
  }

  async #act(button: string, work: (session: Session) => Promise<void>): Promise<void> {
    const session = this.#session;
    if (!session) return;
    this.#acting = true;
    this.#show();
    await attempt($(button, "button"), () => work(session));
    this.#acting = false;
    this.#show();
  }

  async #rewind(session: Session): Promise<void> {
    const { name, rewindCount } = session;
    const chunkCount = BigInt(this.#slider.value);
    const rewound = await call("rewindSession", { name, chunkCount, rewindCount });
    this.#story.rewound(rewound, `Rewound to ${clock(secondsAt(session, chunkCount))}.`);
    this.#dialog.close();
    this.#player.start();
  }

  // The word comes first, because the end of a long title is cut off.
  #fork(session: Session): Promise<void> {
    const title = shortTitle(titleOf(session).startsWith(FORK) ? titleOf(session) : FORK + titleOf(session));
    return enterNew("forkSession", async () => ({ name: session.name, chunkCount: BigInt(this.#slider.value), title }));
  }
}

function lossAt(session: Session, chunks: number): string {
  const fork = "A fork is a new world, and keeps this one.";
  if (chunks >= session.chunkCount) return `Slide back to choose a moment to rewind to. ${fork}`;
  const lost = secondsAt(session, session.chunkCount) - secondsAt(session, chunks);
  const amount = lost >= 60 ? `the ${clock(lost)}` : lost ? `the ${lost} s` : "what comes";
  return `Rewinding deletes ${amount} after this moment. ${fork}`;
}
