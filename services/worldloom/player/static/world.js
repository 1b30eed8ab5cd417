// One open world: its stream, its screen and its state.
// Its events are the stream's outputs by name, "shown" for each frame on the screen, "sound", and "model" once.

import { drawStill } from "./media/h264.js";
import { chunkSeconds } from "./media/geometry.js";
import { thumbnail } from "./media/pictures.js";
import { Screen } from "./media/screen.js";
import { Speaker } from "./media/speaker.js";
import { $, stored } from "./ui/dom.js";
import { Meter } from "./ui/meter.js";
import { showStatus } from "./ui/status.js";
import { describeState, explain, titleOf } from "./ui/words.js";
import { Link } from "./wire/link.js";

const PLAYING = "SESSION_STATE_PLAYING", PAUSED = "SESSION_STATE_PAUSED", FINISHED = "SESSION_STATE_FINISHED";
const TOKEN_SECONDS = 10, HIDDEN_SECONDS = 1, SECONDS_PER_THUMBNAIL = 5;

export class World extends EventTarget {
  session = null; // as at the last attach
  #model = null;
  #state = null;
  #holds = new Set(); // the reasons to be paused
  #pausing = Promise.resolve();
  #blank = true;

  constructor(api, name, spectatorToken) {
    super();
    Object.assign(this, { api, name, playing: !spectatorToken });
    const role = this.playing ? "ROLE_PLAYER" : "ROLE_SPECTATOR";
    this.token = async () => spectatorToken ?? (await api.call("CreateSessionToken", { name, role }, TOKEN_SECONDS)).token;
    this.link = new Link(api, name, role, this.token, {
      output: (output) => this.#take(output),
      waiting: (error) => this.#wait(error),
      ended: (error) => this.#end(error),
    });
    this.speaker = new Speaker(() => this.#announce("sound"));
    this.screen = new Screen($("screen"), this.speaker, {
      shown: (packet, subtitles) => this.#shown(packet, subtitles),
      taken: (frame) => this.link.send({ frameAck: { frame } }),
      needsKeyFrame: () => this.link.send({ keyFrame: {} }),
      failed: (error) => this.#end(new Error(`this browser cannot decode the video (${error.message})`)),
    });
    this.meter = new Meter(this);
    // A tab that is closed is hidden first, and should leave no pause behind.
    addEventListener("visibilitychange", () => setTimeout(() => this.#matchPause(), document.hidden * HIDDEN_SECONDS * 1000));
  }

  get live() {
    return this.#state === PLAYING;
  }

  start() {
    showStatus({ label: "Connecting", title: "Opening the world", busy: true });
    this.screen.clear();
    this.link.start();
  }

  steer(controls, acts) {
    const sequence = this.link.send({ controls });
    if (sequence && acts && this.live) this.meter.acted(sequence);
    return sequence;
  }

  hold(reason, held) {
    this.#holds[held ? "add" : "delete"](reason);
    this.#matchPause();
    return held;
  }

  async drawStill(frame, canvas, wanted) {
    await drawStill(this.api, this.name, await this.token(), frame, canvas, wanted);
  }

  #take(output) {
    const { attached, video, state, chunk } = output;
    if (attached) this.#attached(attached.session);
    if (video) this.screen.add(video);
    if (state) this.#setState(state);
    if (chunk) this.screen.chunkEnded();
    const thumbnailDue = chunk && chunk.chunk % Math.ceil(SECONDS_PER_THUMBNAIL / chunkSeconds(this.session.settings)) === 0;
    if (thumbnailDue && this.playing && !this.#blank) stored(this.name, thumbnail($("screen")));
    for (const [type, detail] of Object.entries(output)) this.#announce(type, detail);
  }

  #attached(session) {
    this.session = session;
    this.screen.expect(session);
    if (!this.#model) this.#findModel().catch(console.warn); // The next attach tries again.
    $("title").textContent = titleOf(session);
    const { width, height } = session.delivery?.width ? session.delivery : session.settings;
    $("stage").style.setProperty("--shape", width / height);
    if (this.playing && session.mode === "MODE_STEPPED") return this.#end(new Error("only a program can steer a stepped world"));
    const parked = this.playing && session.state === "SESSION_STATE_PARKED";
    this.#setState({ state: parked || session.state === "SESSION_STATE_QUEUED" ? "SESSION_STATE_STARTING" : session.state });
    if (this.#blank && session.frameCount && !this.playing && session.state !== PLAYING) {
      this.drawStill(session.frameCount - 1, $("screen"), () => this.#blank).catch(console.warn);
    }
    if (this.#blank && stored(this.name)) $("poster").src = stored(this.name);
  }

  async #findModel() {
    const model = (await this.api.call("ListModels")).models.find(({ name }) => name === this.session.model);
    if (model && !this.#model) this.#announce("model", (this.#model = model));
  }

  #setState(change) {
    this.#state = change.state;
    const resume = () => (this.#holds.has("button") ? $("pause").click() : this.link.send({ controls: {} }));
    const resumable = this.playing && [PAUSED, "SESSION_STATE_PARKED"].includes(change.state);
    showStatus({ ...describeState(change, this.playing), action: resumable && ["Go on", resume] });
    if (change.state !== PLAYING) this.meter.forget();
    this.#matchPause();
  }

  // A hidden tab pauses only once it plays, because a paused world loses its place in the queue.
  #matchPause() {
    const wanted = () => this.#holds.size > 0 || document.hidden;
    const match = async () => {
      if (!this.playing || !this.link.attached || this.#state !== (wanted() ? PLAYING : PAUSED)) return;
      await this.api.call(wanted() ? "PauseSession" : "ResumeSession", { name: this.name }, TOKEN_SECONDS);
    };
    this.#pausing = this.#pausing.then(match).catch(() => setTimeout(() => this.#matchPause(), 1000));
  }

  #shown(packet, subtitles) {
    this.#blank = false;
    this.meter.shown(packet);
    this.#announce("shown", { ...packet, subtitles });
  }

  #wait(error) {
    this.#state = null;
    this.meter.forget();
    const title = error.retryAfter > 1 ? "Waiting for room" : "Reconnecting";
    const text = error.reason === "REWOUND" ? explain(error) : `${explain(error)} Nothing is lost, and this page keeps trying.`;
    showStatus({ label: title, title, text, busy: true });
  }

  #end(error) {
    this.link.stop();
    this.#state = null;
    if (!error) return showStatus(describeState({ state: FINISHED }));
    const expired = !this.playing && error.reason === "UNAUTHENTICATED";
    const hopeless = expired || error.reason === "SESSION_NOT_FOUND";
    const again = [error.reason === "REPLACED" ? "Play here" : "Try again", () => this.start()];
    const text = expired ? "This link is no longer valid, or is incomplete. Ask the player for a new one." : explain(error);
    const action = hopeless ? ["All worlds", () => location.assign("/")] : again;
    showStatus({ label: "Stopped", title: this.playing ? "Play has stopped" : "Nothing to watch", text, bad: true, action });
  }

  #announce(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
