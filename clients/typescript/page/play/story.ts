// The Story panel. It shows the story as the server stores it, so it reads the same live, after a reload and to a
// spectator. A notice only says when to read on, since notices are not replayed after an outage.

import { Author, type WorldloomPlayer } from "../../src/browser/index.js";
import type { Session } from "../../src/gen/worldloom/v1/session_pb.js";
import type { Notice, StoryEntry } from "../../src/gen/worldloom/v1/story_pb.js";
import { $, element } from "../dom.js";
import { explain, whySlow } from "../words.js";
import { LastingEvents } from "./chips.js";
import { StoryHistory } from "./history.js";
import { entryLine, inReadingOrder, line, setbackLine } from "./lines.js";
import { Log } from "./log.js";

const RETRY_SECONDS = 3;
const SPECTATOR_SECONDS = 2; // between two reads. A spectator gets no notices.

/** What an entry that the player has sent will be, once it is stored. */
export type Draft = Pick<StoryEntry, "kind" | "subject" | "text">;

export class Story {
  readonly #player: WorldloomPlayer;
  readonly #log = new Log(() => this.#inTurn(() => this.#readEarlier()));
  readonly #lasting: LastingEvents;
  readonly #drafts = new Map<HTMLElement, Draft>(); // lines that stand for entries which have not been read yet
  #history: StoryHistory | undefined;
  #rewindCount: bigint | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #nextRead: Promise<void> | undefined;
  #readTime = 0;
  #retry: ReturnType<typeof setTimeout> | undefined;

  constructor(player: WorldloomPlayer) {
    this.#player = player;
    this.#lasting = new LastingEvents(player, () => this.#read());
    player.addEventListener("attached", ({ detail }) => this.#attached(detail));
    player.addEventListener("attached", ({ detail }) => whySlow(detail) && this.aside(whySlow(detail)), { once: true });
    player.addEventListener("model", ({ detail }) => player.spectator || this.#log.introduce(detail.description));
    player.addEventListener("notice", ({ detail }) => this.#notice(detail));
    for (const type of ["subtitle", "status"] as const) {
      player.addEventListener(type, () => player.spectator && this.#history && this.#read());
    }
    player.addEventListener("chunk", () => {
      if (player.spectator && performance.now() - this.#readTime > SPECTATOR_SECONDS * 1000) void this.#read();
    });
  }

  aside(text: string): void {
    this.#afterReading(line("aside", "", text));
  }

  /** Show the story that a rewind has left, and then this note. */
  rewound(session: Session, note: string): void {
    this.#attached(session);
    this.aside(note);
  }

  /** Show a line while its input is on its way, with the reason if it is refused. Return whether it was taken. */
  async send(shown: HTMLElement, sending: Promise<void>, draft?: Draft): Promise<boolean> {
    if (draft) this.#drafts.set(shown, draft);
    this.#log.append(shown).classList.add("pending");
    this.#log.showEnd();
    try {
      await sending;
      await this.#read();
      return true;
    } catch (error) {
      this.#drafts.delete(shown);
      shown.append(element("em", {}, explain(error)));
      return false;
    } finally {
      shown.classList.remove("pending");
      $("loading").hidden = true;
    }
  }

  #attached({ rewindCount }: Session): void {
    if (this.#rewindCount !== undefined && rewindCount > this.#rewindCount) void this.#inTurn(() => this.#forget());
    if (rewindCount >= (this.#rewindCount ?? 0n)) this.#rewindCount = rewindCount;
    this.#nextRead = undefined; // A read that is waiting would come before the forgetting.
    void this.#read();
  }

  #forget(): void {
    this.#history = undefined;
    this.#drafts.clear();
    this.#log.clear();
  }

  #notice({ kind: { case: kind, value } }: Notice): void {
    $("loading").hidden = kind !== "loading";
    if (kind === "loading") {
      const share = value.totalBytes ? `: ${(100n * value.doneBytes) / value.totalBytes}%` : "…";
      $("loading").textContent = `Getting ${value.model} ready${share}`;
      return;
    }
    void this.#read();
    if (kind === "reaction" || kind === "setback") {
      void this.#inTurn(() => $("log").querySelector(".DIRECTOR_SLOW")?.remove());
    }
    if (kind === "seen") this.aside(`Seen in your picture: ${value.text}`);
    if (kind === "setback") this.#afterReading(setbackLine(value));
  }

  /** Reads and lines take turns, so that the log keeps the order in which things happened. */
  #inTurn(work: () => Promise<void> | void): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  #afterReading(shown: HTMLElement): void {
    void this.#inTurn(() => void this.#log.append(shown));
  }

  /** Show what is new. Calls share a read that has not begun, and one that fails is tried again. */
  #read(): Promise<void> {
    this.#readTime = performance.now();
    this.#nextRead ??= this.#inTurn(async () => {
      this.#nextRead = undefined;
      const history = this.#history ?? (await this.#readLatest());
      for (const entry of inReadingOrder(await history.newer())) this.#show(entry);
    }).catch((error) => {
      console.warn(error);
      clearTimeout(this.#retry);
      const awaitsAttach = ["stopped", "reconnecting", "idle"].includes(this.#player.status.state);
      if (!awaitsAttach) this.#retry = setTimeout(() => this.#read(), RETRY_SECONDS * 1000);
    });
    return this.#nextRead;
  }

  async #readLatest(): Promise<StoryHistory> {
    const history = new StoryHistory(this.#player);
    const { entries, events, waiting } = await history.latest();
    this.#lasting.reset(events);
    for (const entry of waiting) this.#lasting.follow(entry);
    // What was sent while the page was still loading may be among these already.
    for (const entry of [...entries].reverse().slice(0, 2 * this.#drafts.size)) this.#takeDraft(entry)?.remove();
    this.#showEarlier(entries, history);
    this.#history = history;
    return history;
  }

  async #readEarlier(): Promise<void> {
    if (this.#history) this.#showEarlier(await this.#history.earlier(), this.#history);
  }

  #showEarlier(entries: StoryEntry[], { hasEarlier }: StoryHistory): void {
    const lines = inReadingOrder(entries).flatMap((entry) => entryLine(entry, this.#player.spectator) ?? []);
    this.#log.prepend(lines, hasEarlier);
  }

  #show(entry: StoryEntry): void {
    this.#lasting.follow(entry);
    const shown = this.#takeDraft(entry) ?? entryLine(entry, this.#player.spectator);
    if (shown) this.#log.append(shown);
  }

  #takeDraft(entry: StoryEntry): HTMLElement | undefined {
    const [shown] = [...this.#drafts].find(([, draft]) => entry.author === Author.PLAYER && isSame(draft, entry)) ?? [];
    if (shown) this.#drafts.delete(shown);
    return shown;
  }
}

/** The server tidies a text's white space. */
function isSame(draft: Draft, entry: StoryEntry): boolean {
  const gist = ({ kind, subject, text }: Draft) =>
    `${kind} ${subject.toLowerCase()} ${text.replace(/[\s\p{Cc}]/gu, "")}`;
  return gist(draft) === gist(entry);
}
