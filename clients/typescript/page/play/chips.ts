// The chips above the log show what lasts until it is removed.

import { ApiError, Author, StoryEntryKind, type WorldloomPlayer } from "../../src/browser/index.js";
import type { StoryEntry, Event as StoryEvent } from "../../src/gen/worldloom/v1/story_pb.js";
import { $, attempt, element, toast } from "../dom.js";
import { eventWords } from "./lines.js";

const MOST_LASTING = 32; // of the backend's, and of all others. A later one displaces the oldest.

export interface Removal {
  label: string;
  run(): Promise<void>;
}

/** The second half of a double click on × lands on whichever chip has moved into its place, and is ignored. */
const once = (act: () => unknown) => (click: MouseEvent) => {
  if (click.detail < 2) act();
};

/** Add a chip to the panel. It has room for few words, so a press shows them all. */
export function addChip(className: string, words: string, removal?: Removal): HTMLElement {
  const text = element("span", { title: words, onclick: once(() => toast(words)) }, words);
  const chip = element("li", { className }, text);
  if (removal) {
    const button = element("button", { ariaLabel: `${removal.label}: ${words}`, title: removal.label }, "×");
    button.onclick = once(() => attempt(button, removal.run));
    chip.append(button);
  }
  $("lasting").append(chip);
  chip.scrollIntoView({ block: "nearest", inline: "nearest" });
  return chip;
}

/** Follows the story's entries, and not the chunks, which stand still while the world is paused. */
export class LastingEvents {
  readonly #player: WorldloomPlayer;
  readonly #onEnd: () => unknown;
  readonly #chips = new Map<string, { chip: HTMLElement; backend: boolean }>(); // by id, oldest first

  constructor(player: WorldloomPlayer, onEnd: () => unknown) {
    this.#player = player;
    this.#onEnd = onEnd;
  }

  reset(events: StoryEvent[]): void {
    for (const id of this.#chips.keys()) this.#drop(id);
    for (const event of events.filter(({ lasting }) => lasting)) this.#add(event.id, event);
  }

  follow(entry: StoryEntry): void {
    this.#drop(entry.eventId); // It ends that event, or replaces it.
    if (entry.kind === StoryEntryKind.EVENT && entry.lasting) this.#add(entry.eventId, entry);
  }

  #add(id: string, event: StoryEvent | StoryEntry): void {
    const backend = event.author === Author.BACKEND;
    const removal = backend || this.#player.spectator ? undefined : { label: "End", run: () => this.#end(id) };
    this.#chips.set(id, { chip: addChip("event", eventWords(event), removal), backend });
    const side = [...this.#chips].filter(([, each]) => each.backend === backend);
    for (const [displaced] of side.slice(0, -MOST_LASTING)) this.#drop(displaced);
  }

  async #end(id: string): Promise<void> {
    await this.#player.endEvent(id).catch((error: unknown) => {
      const isOver = error instanceof ApiError && error.reason === "INVALID_ARGUMENT";
      if (!isOver) throw error;
    });
    this.#drop(id);
    this.#onEnd();
  }

  #drop(id: string): void {
    this.#chips.get(id)?.chip.remove();
    this.#chips.delete(id);
  }
}
