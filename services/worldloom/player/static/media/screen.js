// Shows each frame when the speaker's clock says that it is due.

import { chunkSeconds } from "./geometry.js";
import { decode, draw, openDecoder } from "./h264.js";
import { Playout } from "./playout.js";

const DECODE_AHEAD = 0.2; // A hardware decoder has few pictures to lend, so the rest wait as packets.
const LEAST_ACK_AHEAD = 1; // seconds
const MOST_IN_DECODER = 24, MOST_FAILURES = 3;

export class Screen {
  playout = new Playout();
  #decoder = null;
  #waiting = []; // packets
  #decoding = []; // packets, each with its picture once it has one
  #unacknowledged = [];
  #nextFrame = null;
  #failures = 0;
  #acks = {}; // how many frames make one, and how many seconds before a frame is due it counts as taken

  // `on` has shown, taken, needsKeyFrame and failed.
  constructor(canvas, speaker, on) {
    Object.assign(this, { canvas, speaker, on });
    const loop = () => {
      requestAnimationFrame(loop);
      this.#advance();
    };
    loop();
    setInterval(() => this.#advance(), 250); // A hidden tab gets no animation frames.
  }

  // A chunk comes in a burst, well before its end is due, and that is no lag. So frames are acknowledged that early.
  // The server waits once a chunk's frames are unacknowledged, so there is about one ack for each latent frame.
  expect({ settings, delivery }) {
    const every = Math.max(1, Math.floor((settings.geometry.framesPerLatent * delivery.fps) / settings.fps));
    this.#acks = { every, ahead: Math.max(LEAST_ACK_AHEAD, chunkSeconds(settings)) };
  }

  add(packet) {
    if (packet.frame !== this.#nextFrame) this.clear();
    this.#nextFrame = packet.frame + 1;
    this.playout.arrived(packet.timestamp, this.speaker.now(), packet.audio.length ? this.speaker.lead : 0);
    this.speaker.follow(this.playout.origin);
    for (const sound of packet.audio) this.speaker.add(sound);
    this.#waiting.push(packet);
    this.#unacknowledged.push(packet);
    this.#advance();
  }

  chunkEnded() {
    this.playout.chunkEnded();
    this.speaker.follow(this.playout.origin);
  }

  clear() {
    this.#closeDecoder();
    this.#waiting = [];
    this.#unacknowledged = [];
    this.playout.restart();
    this.speaker.clear();
  }

  #advance() {
    const time = this.speaker.now() - this.playout.origin;
    const take = (packets, due) => packets.splice(0, (packets.findIndex((one) => !due(one)) + 1 || Infinity) - 1);
    const due = take(this.#decoding, ({ picture, timestamp }) => picture && timestamp <= time);
    for (const passed of due.slice(0, -1)) passed.picture.close();
    if (due.length) {
      draw(this.canvas, due.at(-1).picture);
      this.#failures = 0;
      this.on.shown(due.at(-1), due.flatMap(({ subtitles }) => subtitles));
    }
    // A decoder that falls behind stops the acks, and the server then leaves frames out.
    if (this.#decoding.length > MOST_IN_DECODER) return;
    for (const packet of take(this.#waiting, ({ timestamp }) => timestamp <= time + DECODE_AHEAD)) this.#decode(packet);
    const taken = take(this.#unacknowledged, ({ timestamp }) => timestamp <= time + this.#acks.ahead);
    if (taken.some(({ frame }) => frame % this.#acks.every === 0)) this.on.taken(taken.at(-1).frame);
  }

  #decode(packet) {
    if (!this.#decoder && !packet.keyFrame) return;
    this.#decoder ??= openDecoder(packet, (picture) => this.#decoded(picture), (error) => this.#failed(error));
    if (this.#decoder.state !== "configured") return;
    this.#decoding.push(packet);
    decode(this.#decoder, packet);
  }

  #decoded(picture) {
    this.#decoding.find((packet) => !packet.picture).picture = picture;
  }

  // Browsers also take away a decoder that has been idle.
  #failed(error) {
    this.#closeDecoder();
    if (++this.#failures >= MOST_FAILURES) this.on.failed(error);
    else this.on.needsKeyFrame();
  }

  #closeDecoder() {
    if (this.#decoder?.state === "configured") this.#decoder.close();
    this.#decoder = null;
    for (const { picture } of this.#decoding.splice(0)) picture?.close();
  }
}
