// Reads a world's stored story, so that each entry is given once: the latest first, and then newer or older ones.

import { StoryEntryKind, type WorldloomPlayer } from "../../src/browser/index.js";
import type { StoryEntry, Event as StoryEvent } from "../../src/gen/worldloom/v1/story_pb.js";
import { eventWords } from "./lines.js";

const PAGE_SIZE = 50;
const NEWS_SIZE = 10;

/** Each method gives its entries oldest first. A rewind uses turn numbers again, and so needs a new StoryHistory. */
export class StoryHistory {
  readonly #player: WorldloomPlayer;
  readonly #eventWords = new Map<string, string>(); // by id
  #turn = 0n; // the newest that has been given
  #earlier = ""; // the page token of what precedes the oldest

  constructor(player: WorldloomPlayer) {
    this.#player = player;
  }

  get hasEarlier(): boolean {
    return Boolean(this.#earlier);
  }

  /** Also give the events of the last chunk, and the entries that have come since, as they do in a pause. */
  async latest(): Promise<{ entries: StoryEntry[]; events: StoryEvent[]; waiting: StoryEntry[] }> {
    const { chunk, events } = await this.#player.getWorldState();
    const isWaiting = (entry: StoryEntry) => entry.chunk > chunk;
    const { entries, pageToken } = await this.#readBack(PAGE_SIZE, "", isWaiting);
    this.#earlier = pageToken;
    for (const event of events) this.#eventWords.set(event.id, eventWords(event));
    return { entries: this.#taken(entries), events, waiting: entries.filter(isWaiting) };
  }

  async newer(): Promise<StoryEntry[]> {
    const isNew = ({ turn }: StoryEntry) => turn > this.#turn;
    return this.#taken((await this.#readBack(NEWS_SIZE, "", isNew)).entries.filter(isNew));
  }

  async earlier(): Promise<StoryEntry[]> {
    if (!this.#earlier) return [];
    const { entries, pageToken } = await this.#readBack(PAGE_SIZE, this.#earlier, () => false);
    this.#earlier = pageToken;
    return nameEndings(entries, new Map());
  }

  #taken(entries: StoryEntry[]): StoryEntry[] {
    this.#turn = entries.at(-1)?.turn ?? this.#turn;
    return nameEndings(entries, this.#eventWords);
  }

  /** Read one page, and more for as long as the oldest entry is `wanted`. */
  async #readBack(pageSize: number, from: string, wanted: (entry: StoryEntry) => boolean) {
    const entries: StoryEntry[] = [];
    let pageToken = from;
    do {
      const page = await this.#player.listStory({ pageSize, pageToken, newestFirst: true });
      entries.unshift(...page.storyEntries.reverse());
      pageToken = page.nextPageToken;
    } while (pageToken && entries[0] && wanted(entries[0]));
    return { entries, pageToken };
  }
}

/** The entry that ends an event has only its id, which means nothing to a reader. Give it the event's words. */
function nameEndings(entries: StoryEntry[], words: Map<string, string>): StoryEntry[] {
  for (const entry of entries) {
    if (entry.kind === StoryEntryKind.EVENT) words.set(entry.eventId, eventWords(entry));
    if (entry.kind === StoryEntryKind.EVENT_ENDED) entry.text = words.get(entry.eventId) ?? "";
  }
  return entries;
}
