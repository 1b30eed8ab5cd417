// States and errors in plain words.

import { ApiError } from "../errors.js";

export type State =
  | "idle"
  | "connecting"
  | "queued"
  | "starting"
  | "playing"
  | "paused"
  | "parked"
  | "recovering"
  | "reconnecting"
  | "finished"
  | "stopped";

/** What has happened, before it is put in words. */
export interface Situation {
  state: State;
  /** While queued. 1 is next. */
  queuePosition?: number | undefined;
  /** It is paused only by its player's hidden tab, or by a reason that was given to `pause`. */
  suspended?: boolean | undefined;
  /** For a spectator: the world has been played, and nobody plays it now. */
  playerLeft?: boolean | undefined;
  /** Why it is reconnecting, or has stopped. */
  error?: ApiError | undefined;
}

export interface Status extends Situation {
  /** A word or two, for a page's own badge. */
  label: string;
  /** A status with a title covers the picture. */
  title: string;
  text: string;
  /** The button under the text. */
  action?: { label: string; run(): void } | undefined;
}

const REASONS: Record<string, string> = {
  UNAVAILABLE: "The server does not answer.",
  SERVER_STOPPING: "The server is restarting.",
  LEASE_LOST: "The world is moving to another server.",
  NO_WORKERS: "The machines that make the picture do not answer.",
  JOURNAL_UNAVAILABLE: "The server cannot reach its saved worlds.",
  SLOW_READER: "The connection is too slow.",
  FLEET_FULL: "The server is full at the moment.",
  ADMISSION_STOPPED: "The server is not starting worlds at the moment.",
  OVER_QUOTA: "This site has reached its limit of worlds.",
  OUT_OF_MEMORY: "The server has no memory left for this world.",
  STORAGE_FULL: "The server has no room left to save worlds.",
  UNAUTHENTICATED: "Your access to this world has expired, or is not valid.",
  EJECTED: "You have been removed from this world.",
  REPLACED: "This world is now being played in another tab or on another device.",
  REWOUND: "The world has been rewound.",
  SESSION_NOT_FOUND: "This world has been deleted.",
  NO_MATCHING_WORKER: "This server no longer has the model that made this world.",
  CORRUPT_RECORD: "Part of this world is damaged.",
  MODERATION_REFUSED: "Moderation does not allow this.",
  MODERATION_UNAVAILABLE: "Moderation cannot check this at the moment.",
};
// With the same token, another try would end the same way.
const FINAL = ["EJECTED", "SESSION_NOT_FOUND", "FORBIDDEN", "ORIGIN_NOT_ALLOWED", "INVALID_ARGUMENT", "UNSUPPORTED"];

export const sentence = (text: string) =>
  text
    .trim()
    .replace(/^./, (first) => first.toUpperCase())
    .replace(/[^.!?]$/, "$&.");

export const asApiError = (error: unknown) =>
  error instanceof ApiError ? error : new ApiError(error instanceof Error ? error.message : String(error));

/** Return a sentence about any error, for a player to read. */
export function explain(error: unknown): string {
  const { reason, message } = asApiError(error);
  return REASONS[reason] ?? sentence(message);
}

export function whyUnplayable(): string {
  if (!isSecureContext) {
    return "Browsers decode video only on secure pages. Open this one over https://, or as localhost on its own machine.";
  }
  return "VideoDecoder" in globalThis
    ? ""
    : "This browser cannot decode the video. Use a recent Chrome, Edge, Firefox or Safari.";
}

export function describe(
  situation: Situation,
  playing: boolean,
  actions: { resume?: (() => void) | undefined; start(): void },
): Status {
  const { state, queuePosition, suspended, playerLeft, error } = situation;
  const say = (label: string, title = "", text = "", action?: Status["action"]) => ({
    ...situation,
    label,
    title,
    text,
    action,
  });
  const goOn = actions.resume && { label: "Go on", run: actions.resume };
  switch (state) {
    case "idle":
      return say("Idle");
    case "connecting":
      return say("Connecting", "Opening the world");
    case "queued": {
      const place = queuePosition === 1 ? "You are next" : `You are number ${queuePosition} in the queue`;
      const text = "Every place is taken. The world starts by itself when one is free.";
      return say("Queued", playing ? place : "Waiting for a place", text);
    }
    case "starting":
      return say("Starting", "Starting the world");
    case "playing":
      return say(playing ? "Live" : "Watching");
    case "paused":
      if (playing) return say("Paused", "Paused", "", suspended ? undefined : goOn);
      if (suspended) return say("Paused", "Paused", "The player is busy with something else for a moment.");
      return say("Paused", "Paused", `The player has paused this world${playerLeft ? ", and left" : ""}.`);
    case "parked": {
      if (playerLeft) return say("No player", "The player has left", "This world goes on if they come back.");
      const text = playing ? "It was left alone, and gave up its place." : "It goes on when its player does.";
      return say("Resting", "This world is resting", text, goOn);
    }
    case "recovering":
      return say("Recovering", "Recovering", "Part of the server failed. Nothing is lost.");
    case "reconnecting": {
      const title = (error?.retryAfter ?? 0) > 1 ? "Waiting for room" : "Reconnecting";
      const comfort = error?.reason === "REWOUND" ? "" : " Nothing is lost, and this page keeps trying.";
      return say(title, title, explain(error) + comfort);
    }
    case "finished":
      return say("Finished", "The end", "This world has reached its greatest length.");
    case "stopped": {
      const reason = error?.reason ?? "";
      const title = playing ? "Play has stopped" : "Nothing to watch";
      if (reason === "MODERATION_REFUSED") return say("Stopped", title, "Moderation has flagged this world's picture.");
      const again = { label: reason === "REPLACED" ? "Play here" : "Try again", run: actions.start };
      return say("Stopped", title, explain(error), FINAL.includes(reason) ? undefined : again);
    }
  }
}
