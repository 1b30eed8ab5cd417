// What our page says over the picture, where it knows more than the element.

import type { Status } from "../../src/browser/index.js";
import { $ } from "../dom.js";
import { explain, ownWords } from "../words.js";

export function reword({ state, text, error, playerLeft }: Status, spectator: boolean): Partial<Status> | undefined {
  if (playerLeft) return { text: `${text} If they have forked it, ask them for the new link.` };
  if (state !== "stopped") return undefined;
  const leave = $("home").hidden ? undefined : { label: "All worlds", run: () => location.assign("/") };
  switch (error?.reason) {
    case "INVALID_ARGUMENT":
      return { title: "This world cannot be opened", text: "The link is incomplete. Copy it again.", action: leave };
    case "UNAUTHENTICATED":
      if (!spectator) break;
      return { text: "This link is no longer valid, or is incomplete. Ask the player for a new one.", action: leave };
    case "SESSION_NOT_FOUND":
      return { title: "This world cannot be opened", text: explain(error), action: leave };
    case "EJECTED":
      return { action: leave };
    case "MODERATION_REFUSED":
      if (spectator) break;
      return { action: { label: "Go back to before it", run: () => $("history").click() } };
  }
  return ownWords(error) ? { text: explain(error) } : undefined;
}
