// Shows each frame when the speaker's clock says that it is due.

import type { VideoPacket } from "../../gen/worldloom/v1/play_pb.js";
import type { Session } from "../../gen/worldloom/v1/session_pb.js";
import type { Subtitle } from "../../gen/worldloom/v1/story_pb.js";
import { draw, everyAnimationFrame } from "../dom.js";
import { geometryOf, secondsIn } from "./geometry.js";
import { decode, openDecoder } from "./h264.js";
import { Playout } from "./playout.js";
import type { Speaker } from "./speaker.js";

const DECODE_AHEAD = 0.2; // A hardware decoder has few pictures to lend, so the rest wait as packets.
const LEAST_ACK_AHEAD = 1; // seconds
const MOST_IN_DECODER = 24;
const MOST_FAILURES = 3;

interface Frame {
  packet: VideoPacket;
  time: number;
  picture?: VideoFrame;
}

export interface ScreenEvents {
  /** `subtitles` includes those of any frames that were passed over. */
  shown(packet: VideoPacket, subtitles: Subtitle[]): void;
  taken(frame: bigint): void;
  needsKeyFrame(): void;
  failed(error: Error): void;
}

export class Screen {
  readonly playout = new Playout();
  readonly #canvas: HTMLCanvasElement;
  readonly #speaker: Speaker;
  readonly #on: ScreenEvents;
  #decoder: VideoDecoder | null = null;
  #waiting: Frame[] = [];
  #decoding: Frame[] = [];
  #unacknowledged: Frame[] = [];
  #nextFrame: bigint | null = null;
  #failures = 0;
  #acks = { every: 1n, ahead: LEAST_ACK_AHEAD }; // frames to an ack, and how early a frame counts as taken

  constructor(canvas: HTMLCanvasElement, speaker: Speaker, on: ScreenEvents, signal: AbortSignal) {
    this.#canvas = canvas;
    this.#speaker = speaker;
    this.#on = on;
    everyAnimationFrame(signal, () => this.#advance());
    const timer = setInterval(() => this.#advance(), 250); // A hidden tab gets no animation frames.
    signal.addEventListener("abort", () => {
      clearInterval(timer);
      this.clear();
    });
  }

  // A chunk comes in a burst, well before its end is due, and that is no lag. So frames are acknowledged that early.
  // The server waits once a chunk's frames are unacknowledged, so there is about one ack for each latent frame.
  expect(session: Session): void {
    const { latentSeconds, chunkSeconds, delivered } = geometryOf(session);
    const every = BigInt(Math.max(1, Math.floor(latentSeconds * delivered.fps)));
    this.#acks = { every, ahead: Math.max(LEAST_ACK_AHEAD, chunkSeconds) };
  }

  add(packet: VideoPacket): void {
    if (packet.frame !== this.#nextFrame) this.clear();
    this.#nextFrame = packet.frame + 1n;
    const frame = { packet, time: secondsIn(packet.timestamp) };
    this.playout.arrived(frame.time, this.#speaker.now(), packet.audio.length ? this.#speaker.lead : 0);
    this.#speaker.follow(this.playout.origin);
    for (const sound of packet.audio) this.#speaker.add(sound);
    this.#waiting.push(frame);
    this.#unacknowledged.push(frame);
    this.#advance();
  }

  chunkEnded(): void {
    this.playout.chunkEnded();
    this.#speaker.follow(this.playout.origin);
  }

  /** Drop the frames and the sound that are still to come. */
  clear(): void {
    this.#closeDecoder();
    this.#waiting = [];
    this.#unacknowledged = [];
    this.playout.restart();
    this.#speaker.clear();
  }

  #advance(): void {
    const now = this.#speaker.now() - (this.playout.origin ?? 0);
    this.#show(takeWhile(this.#decoding, ({ picture, time }) => Boolean(picture) && time <= now));
    // A decoder that falls behind stops the acks, and the server then leaves frames out.
    if (this.#decoding.length > MOST_IN_DECODER) return;
    for (const frame of takeWhile(this.#waiting, ({ time }) => time <= now + DECODE_AHEAD)) this.#decode(frame);
    const taken = takeWhile(this.#unacknowledged, ({ time }) => time <= now + this.#acks.ahead);
    const last = taken.at(-1);
    if (last && taken.some(({ packet }) => packet.frame % this.#acks.every === 0n)) this.#on.taken(last.packet.frame);
  }

  #show(due: Frame[]): void {
    const last = due.at(-1);
    if (!last?.picture) return;
    for (const passed of due.slice(0, -1)) passed.picture?.close();
    draw(this.#canvas, last.picture);
    this.#failures = 0;
    const subtitles = due.flatMap(({ packet }) => packet.subtitles);
    this.#on.shown(last.packet, subtitles);
  }

  #decode(frame: Frame): void {
    if (!this.#decoder && !frame.packet.keyFrame) return;
    this.#decoder ??= openDecoder(frame.packet, {
      output: (picture) => this.#decoded(picture),
      error: (error) => this.#failed(error),
    });
    if (this.#decoder.state !== "configured") return;
    this.#decoding.push(frame);
    decode(this.#decoder, frame.packet);
  }

  #decoded(picture: VideoFrame): void {
    const frame = this.#decoding.find((each) => !each.picture);
    if (frame) frame.picture = picture;
    else picture.close();
  }

  // Browsers also take away a decoder that has been idle.
  #failed(error: Error): void {
    this.#closeDecoder();
    if (++this.#failures >= MOST_FAILURES) this.#on.failed(error);
    else this.#on.needsKeyFrame();
  }

  #closeDecoder(): void {
    if (this.#decoder?.state === "configured") this.#decoder.close();
    this.#decoder = null;
    for (const { picture } of this.#decoding.splice(0)) picture?.close();
  }
}

function takeWhile(frames: Frame[], due: (frame: Frame) => boolean): Frame[] {
  const firstKept = frames.findIndex((frame) => !due(frame));
  return frames.splice(0, firstKept < 0 ? frames.length : firstKept);
}
