// Keeps one Play stream attached, through any number of connections.

import { lost } from "./api.js";

const ATTACH_SECONDS = 20, MISSED_HEARTBEATS = 3, FIRST_PAUSE = 0.1, LONGEST_PAUSE = 2;

export class Link {
  #stream = null;
  #timer = null;
  #attempt = 0; // so that an attempt that was given up does nothing when its token comes
  #failures = 0;
  #sequence = 0;
  #silence = ATTACH_SECONDS;
  #nextFrame;
  #rewindCount;
  #unanswered = []; // story inputs: { story, sequence, resolve, reject }
  attached = false;

  // `token` gives a fresh token, so none expires in long play. `on` has output, waiting and ended.
  constructor(api, name, role, token, on) {
    Object.assign(this, { api, name, role, token, on });
  }

  start() {
    this.stop();
    this.#nextFrame = this.#rewindCount = undefined;
    this.#connect();
  }

  stop(error = new Error("it was not sent")) {
    this.#hangUp();
    for (const { reject } of this.#unanswered.splice(0)) reject(error);
  }

  // Sends an input that only matters now, and returns its sequence number. Between connections it is dropped.
  send(input) {
    if (!this.attached) return undefined;
    this.#stream.send({ sequence: ++this.#sequence, ...input });
    return this.#sequence;
  }

  // Sends a story input on every connection until it is answered. Its id keeps the server from applying it twice.
  tell(input) {
    const story = { requestId: crypto.randomUUID(), ...input };
    return new Promise((resolve, reject) => {
      this.#unanswered.push({ story, sequence: this.send({ story }), resolve, reject });
    });
  }

  async #connect() {
    const attempt = this.#attempt;
    this.#expectWithin((this.#silence = ATTACH_SECONDS));
    try {
      const token = await this.token();
      if (attempt !== this.#attempt) return;
      const { name, role } = this;
      const attach = { name, role, fromFrame: this.#nextFrame, rewindCount: this.#rewindCount, sendsFrameAcks: true };
      const handlers = { token, onMessage: (output) => this.#take(output), onEnd: (error) => this.#end(error) };
      this.#stream = this.api.stream("Play", { attach }, handlers);
    } catch (error) {
      if (attempt === this.#attempt) this.#end(error);
    }
  }

  #take(output) {
    const { attached, video, heartbeat, inputAck, inputRefused } = output;
    if (attached) {
      this.attached = true;
      this.#silence = MISSED_HEARTBEATS * attached.heartbeatInterval;
      this.#rewindCount = attached.session.rewindCount;
      this.#sequence = Math.max(this.#sequence, attached.inputSequence);
      for (const input of this.#unanswered) input.sequence = this.send({ story: input.story });
    }
    if (video || heartbeat) this.#failures = 0;
    // A spectator who resumed where it stopped would stay behind by the whole outage.
    if (video) this.#nextFrame = this.role === "ROLE_PLAYER" ? video.frame + 1 : undefined;
    const answered = this.#unanswered.findIndex(({ sequence }) => sequence === (inputAck ?? inputRefused)?.sequence);
    if (answered >= 0) {
      const [{ resolve, reject }] = this.#unanswered.splice(answered, 1);
      if (inputAck) resolve();
      else reject(inputRefused);
    }
    this.#expectWithin(this.#silence);
    this.on.output(output);
  }

  #end(error) {
    if (error?.reason === "REWOUND") {
      this.start();
      return this.on.waiting(error);
    }
    if (typeof error?.retryAfter !== "number") {
      this.stop(error ?? undefined);
      return this.on.ended(error);
    }
    this.#hangUp();
    const pause = Math.max(error.retryAfter, Math.min(FIRST_PAUSE * 2 ** this.#failures++, LONGEST_PAUSE));
    this.#timer = setTimeout(() => this.#connect(), pause * 1000 * (1 + Math.random() / 3));
    this.on.waiting(error);
  }

  #expectWithin(seconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#end(lost()), seconds * 1000);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    this.#stream?.close();
    this.#stream = null;
    this.#attempt++;
    this.attached = false;
  }
}
