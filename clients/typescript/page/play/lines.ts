// How the story's entries and setbacks read in the log.

import { Author, StoryEntryKind } from "../../src/browser/index.js";
import { sentence } from "../../src/browser/status.js";
import type { Setback, StoryEntry } from "../../src/gen/worldloom/v1/story_pb.js";
import { element } from "../dom.js";

const SETBACKS: Record<string, string> = {
  DIRECTOR_SLOW: "The answer is taking a while.",
  VOICE_FAILED: "This line has subtitles, but no voice.",
  SPEECH_FAILED: "What you said was lost. Try again.",
  MODERATION_REFUSED: "Moderation held back something that was said.",
  MODERATION_UNAVAILABLE: "Something that was said was held back, because moderation could not check it. Try again.",
};

export const line = (className: string, who: string, content: Node | string) =>
  element("li", { className }, who && element("b", {}, who), content);

export const eventWords = ({ subject, text }: { subject: string; text: string }) => `${subject} ${text}`.trim();

export function setbackLine({ reason, message }: Setback): HTMLElement {
  // Only the message tells a wrong key from an outage, and so whether trying again can help.
  if (reason === "DIRECTOR_FAILED") return line("aside failure", "No answer came", sentence(message));
  return line(`aside ${reason}`, "", SETBACKS[reason] ?? sentence(message));
}

/** Return nothing for an entry that has nothing to read. The entry that ends an event must be given its words. */
export function entryLine(entry: StoryEntry, spectator: boolean): HTMLElement | undefined {
  const { kind, author, subject, text } = entry;
  const side = author === Author.PLAYER ? "own" : "told";
  switch (kind) {
    case StoryEntryKind.EVENT:
      if (author === Author.MODEL) return line("aside", "", sentence(eventWords(entry)));
      return line(side, entry.lasting ? "Lasting event" : "Event", eventWords(entry));
    case StoryEntryKind.EVENT_ENDED:
      return line("aside", "", text ? `Ended: ${text}` : "An earlier event has ended.");
    case StoryEntryKind.LINE:
      return line(side, `${spectator ? "The player" : "You"}, to ${subject}`, text);
    case StoryEntryKind.DEED:
      return line(side, "The player", text);
    case StoryEntryKind.ANSWER:
      return text ? line("spoken", subject, text) : undefined;
    case StoryEntryKind.ATTRIBUTE:
      return line("aside change", "", `${subject} · ${entry.attribute}: ${text}`);
    case StoryEntryKind.CUT:
      return line("aside", "", "A new shot begins.");
  }
  return undefined;
}

/** What a character does reads best before what it says. The server lists it after. */
export function inReadingOrder(entries: StoryEntry[]): StoryEntry[] {
  const place = ({ kind }: StoryEntry) => (kind === StoryEntryKind.EVENT ? 0 : 1);
  return [...entries].sort((one, other) => Number(one.turn - other.turn) || (one.turn ? place(one) - place(other) : 0));
}
