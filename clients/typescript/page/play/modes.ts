// The choices of what the composer's words become, whether they are typed or spoken.

import { StoryEntryKind, type WorldloomPlayer } from "../../src/browser/index.js";
import type { Subject } from "../../src/gen/worldloom/v1/story_pb.js";

export interface ComposerMode {
  label: string;
  hint: string;
  kind: StoryEntryKind;
  subject: string;
  lasting: boolean;
}

const { EVENT, LINE, DEED } = StoryEntryKind;

/** A token is told only that a subject has a persona, and the gateway's own calls give the persona itself. */
export function modesOf(subjects: Subject[]): ComposerMode[] {
  const characters = subjects.filter(({ hasPersona, persona }) => hasPersona || persona.trim());
  return [
    ...characters.flatMap(({ name: subject }) => [
      { label: `Say to ${subject}`, hint: "Hello!", kind: LINE, subject, lasting: false },
      { label: `Do, near ${subject}`, hint: "hands over a leaf", kind: DEED, subject, lasting: false },
    ]),
    { label: "Passing event", hint: "It starts to rain", kind: EVENT, subject: "", lasting: false },
    { label: "Lasting event", hint: "Night falls", kind: EVENT, subject: "", lasting: true },
  ];
}

export function sendText(player: WorldloomPlayer, { kind, subject, lasting }: ComposerMode, text: string) {
  if (kind === EVENT) return player.sendEvent(text, { lasting });
  return kind === DEED ? player.act(subject, text) : player.say(subject, text);
}

export const sendSpeech = (player: WorldloomPlayer, { kind, subject, lasting }: ComposerMode, file: Blob) =>
  player.sendRecording(file, subject, { lasting, deed: kind === DEED });
