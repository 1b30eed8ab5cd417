// States and errors in plain words.

const REASONS = {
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
  UNAUTHENTICATED: "The server no longer accepts this site's key.",
  REPLACED: "This world is now being played in another tab or on another device.",
  REWOUND: "The world has been rewound.",
  SESSION_NOT_FOUND: "This world has been deleted, or was started in another browser.",
  NO_MATCHING_WORKER: "This server no longer has the model that made this world.",
  CORRUPT_RECORD: "Part of this world is damaged. Use the timeline to go back to before it.",
};

export function sentence(text) {
  return text.trim().replace(/^./, (first) => first.toUpperCase()).replace(/[^.!?]$/, "$&.");
}

export const explain = (error) => REASONS[error.reason] ?? sentence(error.message);

export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

export const shortTitle = (text) => Array.from(text).slice(0, 80).join("");

export function titleOf({ title, description, prompt }) {
  return title || description?.environment || prompt?.text || prompt?.structured?.scene || "A world";
}

export function whySlow({ mode, realTimeFactor }) {
  if (mode === "MODE_STEPPED" || !(realTimeFactor > 1)) return "";
  return `This world will run slow: the server needs about ${Math.ceil(realTimeFactor * 10) / 10} s for each second of it.`;
}

export function whyUnplayable() {
  if (!isSecureContext) {
    return "Browsers decode video only on secure pages. Open this one over https://, or as localhost on its own machine.";
  }
  return "VideoDecoder" in globalThis ? "" : "This browser cannot decode the video. Use a recent Chrome, Edge, Firefox or Safari.";
}

// `label` is always shown. A state with a `title` also covers the picture.
export function describeState({ state, queuePosition }, playing) {
  const place = queuePosition === 1 ? "You are next" : `You are number ${queuePosition} in the queue`;
  const queued = "Every place is taken. The world starts by itself when one is free.";
  const rests = playing ? "It was left alone, and gave up its place." : "It goes on when its player comes back.";
  return {
    SESSION_STATE_QUEUED: { label: "Queued", title: playing ? place : "Waiting for a place", text: queued, busy: true },
    SESSION_STATE_STARTING: { label: "Starting", title: "Starting the world", busy: true },
    SESSION_STATE_PAUSED: { label: "Paused", title: "Paused" },
    SESSION_STATE_PARKED: { label: "Resting", title: "This world is resting", text: rests },
    SESSION_STATE_RECOVERING: { label: "Recovering", title: "Recovering", text: "Part of the server failed. Nothing is lost.", busy: true },
    SESSION_STATE_FINISHED: { label: "Finished", title: "The end", text: "This world has reached its greatest length." },
  }[state] ?? { label: playing ? "Live" : "Watching", live: true };
}
