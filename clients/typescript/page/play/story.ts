// What is said and what happens: the log and the lasting events.

import { Author, StoryEntryKind, type WorldloomPlayer } from "../../src/browser/index.js";
import { sentence } from "../../src/browser/status.js";
import type { Notice, StoryEntry, Event as StoryEvent } from "../../src/gen/worldloom/v1/story_pb.js";
import { $, element, onClick } from "../dom.js";
import { whySlow } from "../words.js";

const MOST_LINES = 200;
const SETBACKS: Record<string, string> = {
  DIRECTOR_SLOW: "The answer is taking a while.",
  DIRECTOR_FAILED: "No answer came. Try again.",
  VOICE_FAILED: "This line has subtitles, but no voice.",
  SPEECH_FAILED: "What you said was lost. Try again.",
  MODERATION_REFUSED: "Moderation held back something that was said.",
  MODERATION_UNAVAILABLE: "Something that was said was held back, because moderation could not check it. Try again.",
};

export class Story {
  readonly #player: WorldloomPlayer;
  #stale = 0; // chunks after which the lasting events are read again

  constructor(player: WorldloomPlayer) {
    this.#player = player;
    player.addEventListener("notice", ({ detail }) => this.#notice(detail));
    player.addEventListener("attached", ({ detail }) => whySlow(detail) && this.aside(whySlow(detail)), { once: true });
    player.addEventListener("attached", () => this.changed());
    // A player's log has each line already, from the reaction.
    player.addEventListener(
      "subtitle",
      ({ detail }) => player.spectator && this.add("spoken", detail.subject, detail.text),
    );
    player.addEventListener("chunk", () => {
      if (player.spectator || !this.#stale) return;
      this.#stale--;
      this.#listEvents().catch(console.warn);
    });
  }

  /** The lasting events may have changed. The chunk after next is the first that surely shows it. */
  changed(): void {
    this.#stale = 2;
  }

  add(className: string, who: string, content: Node | string): HTMLElement {
    const log = $("log");
    const line = element("li", { className }, who && element("b", {}, who), content);
    log.append(line);
    if (log.children.length > MOST_LINES) log.firstElementChild?.remove();
    log.scrollTop = log.scrollHeight;
    return line;
  }

  aside(text: string): HTMLElement {
    return this.add("aside", "", text);
  }

  #notice({ kind: { case: kind, value } }: Notice): void {
    $("loading").hidden = kind !== "loading";
    if (kind === "reaction" || kind === "setback") $("log").querySelector(".DIRECTOR_SLOW")?.remove();
    switch (kind) {
      case "loading": {
        const share = value.totalBytes ? `: ${(100n * value.doneBytes) / value.totalBytes}%` : "…";
        $("loading").textContent = `Getting ${value.model} ready${share}`;
        break;
      }
      case "heard":
        this.add("own", value.subject ? `You, to ${value.subject}` : "Event", value.text);
        break;
      case "seen":
        this.aside(`Seen in your picture: ${value.text}`);
        break;
      case "reaction":
        if (value.event) this.aside(sentence(`${value.subject} ${value.event}`));
        if (value.line) this.add("spoken", value.subject, value.line);
        break;
      case "setback":
        this.add(`aside ${value.reason}`, "", SETBACKS[value.reason] ?? sentence(value.message));
        break;
      case "told":
        this.#told(value);
    }
  }

  /** The backend has added to the story. */
  #told({ kind, subject, text, lasting }: StoryEntry): void {
    this.changed();
    if (kind === StoryEntryKind.EVENT)
      this.add("told", lasting ? "Lasting event" : "Event", `${subject} ${text}`.trim());
    if (kind === StoryEntryKind.EVENT_ENDED) this.add("told", "Event over", `${subject} ${text}`.trim());
    if (kind === StoryEntryKind.LINE) this.add("told", `You, to ${subject}`, text);
    if (kind === StoryEntryKind.DEED) this.add("told", "The player", text);
    if (kind === StoryEntryKind.CUT) this.add("told", "", "A new shot begins.");
  }

  async #listEvents(): Promise<void> {
    const { events } = await this.#player.getWorldState();
    $("lasting").replaceChildren(...events.filter(({ lasting }) => lasting).map((event) => this.#chip(event)));
  }

  #chip({ id, subject, text, author }: StoryEvent): HTMLElement {
    const end = element("button", { ariaLabel: `End: ${text}`, title: "End it" }, "×");
    onClick(end, async () => {
      await this.#player.endEvent(id);
      this.changed();
    });
    return element("li", {}, element("span", {}, `${subject} ${text}`), author === Author.BACKEND ? "" : end);
  }
}
