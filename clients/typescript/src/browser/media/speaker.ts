// Plays the Opus packets, and keeps the clock. While sound runs, the clock is the sound card's, so nothing drifts.

import type { AudioPacket } from "../../gen/worldloom/v1/play_pb.js";
import { secondsIn } from "./geometry.js";

const RATE = 48000;
const PACKET_SECONDS = 0.02;
const FADE_SECONDS = 0.01;
// Sound is played this much after its picture, which is too little to notice. So a picture need not wait for the sound card.
const LAG_SECONDS = 0.06;
const EARLY_SECONDS = 0.03; // A frame's first packet starts up to this long before the frame, with the codec's delay.

interface Piece {
  time: number;
  buffer: AudioBuffer;
}

export class Speaker {
  static supported = "AudioDecoder" in globalThis;
  #context = new AudioContext({ sampleRate: RATE, latencyHint: "interactive" });
  #volume = new GainNode(this.#context);
  #decoder: AudioDecoder | null = null;
  #decoding: number[] = []; // the world's time of each packet in the decoder
  #pieces: Piece[] = []; // not yet heard
  #run: GainNode | null = null; // the gain through which the pieces play back to back
  #origin: number | null = null;
  #following = false;
  #offset = 0; // from the current source of time to the clock
  #last = 0;

  constructor(onChange: () => void) {
    this.#volume.connect(this.#context.destination);
    this.#context.onstatechange = onChange;
  }

  // Browsers keep a page silent until it has been touched.
  get blocked() {
    return this.#context.state !== "running";
  }

  get lead() {
    if (!this.#following) return 0;
    return Math.max(0, this.#context.currentTime - (this.#last - this.#offset) + EARLY_SECONDS - LAG_SECONDS);
  }

  unblock() {
    if (this.blocked) void this.#context.resume();
  }

  set muted(muted: boolean) {
    this.#volume.gain.setTargetAtTime(muted ? 0 : 1, this.#context.currentTime, FADE_SECONDS);
  }

  now() {
    const { contextTime = 0, performanceTime = 0 } = this.#context.getOutputTimestamp();
    const following = !this.blocked && contextTime > 0;
    const wall = performance.now() / 1000;
    const source = following ? contextTime + wall - performanceTime / 1000 : wall;
    if (following !== this.#following) {
      [this.#following, this.#offset] = [following, this.#last - source];
      this.#replan();
    }
    this.#last = Math.max(this.#last, source + this.#offset);
    return this.#last;
  }

  follow(origin: number | null) {
    if (origin === this.#origin) return;
    this.#origin = origin;
    this.#replan();
  }

  add(packet: AudioPacket) {
    if (!Speaker.supported) return;
    const timestamp = secondsIn(packet.timestamp);
    if (this.#decoder?.state !== "configured") {
      this.#decoding = [];
      this.#decoder = new AudioDecoder({ output: (sound) => this.#decoded(sound), error: console.warn });
      this.#decoder.configure({ codec: "opus", sampleRate: RATE, numberOfChannels: 2 });
    }
    this.#decoding.push(timestamp); // Browsers count their outputs' times on from the first, over any gap.
    this.#decoder.decode(
      new EncodedAudioChunk({ type: "key", timestamp: Math.round(timestamp * 1e6), data: packet.data }),
    );
  }

  clear() {
    if (this.#decoder?.state === "configured") this.#decoder.close();
    this.#pieces = [];
    this.follow(null);
  }

  close() {
    this.clear();
    this.#context.onstatechange = null;
    void this.#context.close();
  }

  #decoded(sound: AudioData) {
    const length = sound.numberOfFrames;
    const buffer = new AudioBuffer({ length, numberOfChannels: 2, sampleRate: RATE });
    for (const planeIndex of [0, 1])
      sound.copyTo(buffer.getChannelData(planeIndex), { planeIndex, format: "f32-planar" });
    sound.close();
    const piece = { time: (this.#decoding.shift() ?? 0) + PACKET_SECONDS - length / RATE, buffer };
    this.#pieces = [...this.#pieces.filter(({ time }) => (this.#origin ?? 0) + LAG_SECONDS + time > this.#last), piece];
    this.#schedule(piece);
  }

  #replan() {
    const old = this.#run;
    old?.gain.setTargetAtTime(0, this.#context.currentTime, FADE_SECONDS / 3);
    setTimeout(() => old?.disconnect(), 100);
    this.#run = null;
    for (const piece of this.#pieces) this.#schedule(piece);
  }

  #schedule({ time, buffer }: Piece) {
    if (!this.#following || this.#origin === null) return;
    // Whole samples, so that pieces meet without a click.
    const when = (Math.round((this.#origin + LAG_SECONDS - this.#offset) * RATE) + Math.round(time * RATE)) / RATE;
    if (when < this.#context.currentTime) return;
    if (!this.#run) {
      this.#run = new GainNode(this.#context, { gain: 0 });
      this.#run.gain.setValueAtTime(0, when).linearRampToValueAtTime(1, when + FADE_SECONDS);
      this.#run.connect(this.#volume);
    }
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#run);
    source.start(when);
  }
}
