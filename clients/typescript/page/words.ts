// What our page says beyond the element's own words.

import { geometryOf } from "../src/browser/media/geometry.js";
import { explain as explainAnywhere } from "../src/browser/status.js";
import { ApiError } from "../src/errors.js";
import type { Session } from "../src/gen/worldloom/v1/session_pb.js";
import { Mode } from "../src/gen/worldloom/v1/world_pb.js";

const REASONS: Record<string, string> = {
  UNAUTHENTICATED: "The server no longer accepts this site's key.",
  SESSION_NOT_FOUND: "This world has been deleted, or was started in another browser.",
  CORRUPT_RECORD: "Part of this world is damaged. Use the timeline to go back to before it.",
};

export const ownWords = (error: unknown) => (error instanceof ApiError ? REASONS[error.reason] : undefined);

export const explain = (error: unknown) => ownWords(error) ?? explainAnywhere(error);

export const clock = (seconds: number) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

/** The whole seconds in a world's first chunks. Every time on the page comes from here, so that they add up. */
export const secondsAt = (session: Session, chunks: number | bigint) =>
  Math.floor(geometryOf(session).secondsOf(Number(chunks)));

export const shortTitle = (text: string) => Array.from(text).slice(0, 80).join("");

export function titleOf({ title, description, prompt }: Session): string {
  const scene = prompt?.kind.case === "structured" ? prompt.kind.value.scene : prompt?.kind.value;
  return title || description?.environment || scene || "A world";
}

export function whySlow({ mode, realTimeFactor }: Session): string {
  if (mode === Mode.STEPPED || !(realTimeFactor > 1)) return "";
  return `This world will run slow: the server needs about ${Math.ceil(realTimeFactor * 10) / 10} s for each second of it.`;
}
