/** A player's inputs, as `play` returns them. */

import { ApiError, apiError, InvalidRequestError, StateError, UnavailableError } from "../errors.js";
import { Key, type VideoPacket } from "../gen/worldloom/v1/play_pb.js";
import type { Session } from "../gen/worldloom/v1/session_pb.js";
import type { Heard, Notice, Reaction } from "../gen/worldloom/v1/story_pb.js";
import { type Geometry, Mode, Perspective, type Settings } from "../gen/worldloom/v1/world_pb.js";
import { type Input, randomId } from "../play/ledger.js";
import { choose, file, noMore, optional, whole, wrong } from "./arguments.js";
import type * as options from "./options.js";
import * as requests from "./requests.js";
import { Stream } from "./stream.js";

const SPEECH_PIECE_BYTES = 2 ** 16;

export interface StepOptions {
  prompt?: options.PromptInput;
  /** For evaluation: the model learns each action only when it is due, as in real-time steering. */
  asIfLive?: boolean;
}

/**
 * An input's sequence number comes back in `VideoPacket.inputSequence` once it shows.
 * A promise resolves once its input would survive any crash. A refusal rejects it, and the stream goes on.
 */
export class PlayerStream extends Stream {
  #speechStart: bigint | undefined; // The sequence of the first piece since the last end.

  /** Hold these keys and these of the model's own buttons, and release all others. */
  hold(keys: options.KeyName[], buttons: string[] = []): bigint {
    if (!Array.isArray(keys)) throw wrong("keys", 'a list, such as ["forward"]', keys);
    return this.#in(Mode.REAL_TIME).steer({ keys: keys.map((key) => choose("a key", Key, key)), buttons });
  }

  /** Turn by so many degrees, as a mouse does. Right and up are positive. */
  look(yaw: number, pitch = 0): bigint {
    return this.#in(Mode.REAL_TIME).steer({ yaw, pitch });
  }

  setPerspective(perspective: options.PerspectiveName): bigint {
    return this.#in(Mode.REAL_TIME).steer({ perspective: choose("perspective", Perspective, perspective) });
  }

  async setPrompt(prompt: options.PromptInput): Promise<bigint> {
    this.#in(Mode.REAL_TIME);
    return this.#ask({ case: "prompt", value: requests.prompt(prompt) });
  }

  setBitrate(bitsPerSecond: number): void {
    if (!(bitsPerSecond >= 1e4 && bitsPerSecond <= 1e8)) throw wrong("a bitrate", "from 1e4 to 1e8", bitsPerSecond);
    this.inbox.link.send({ case: "bitrate", value: { bitsPerSecond: whole("a bitrate", Math.round(bitsPerSecond)) } });
  }

  /** Make one chunk, and return its packets after any that were not yet taken. */
  async step(actions: options.ActionInput | options.ActionInput[] = {}, more?: StepOptions): Promise<VideoPacket[]> {
    this.sendStep(actions, more);
    const packets = [];
    for await (const packet of this.packets()) packets.push(packet);
    if (this.expectsFrames()) throw new StateError("the stream ended before the step", { reason: "SESSION_FINISHED" });
    return packets;
  }

  /** Queue one chunk, whose video then comes from `packets`. Give an action for each latent frame, or one for all. */
  sendStep(actions: options.ActionInput | options.ActionInput[] = {}, more: StepOptions = {}): bigint {
    const { prompt, asIfLive, ...rest } = more;
    noMore(rest);
    const link = this.#in(Mode.STEPPED);
    const length = this.session.settings?.chunkLength;
    const all: options.ActionInput[] = Array.isArray(actions) ? actions : Array(length).fill(actions);
    if (all.length !== length) throw wrong("a step", `${length} actions, one for each latent frame`, all.length);
    all.forEach(checkAction);
    return link.send({ case: "step", value: { actions: all, prompt: optional(prompt, requests.prompt), asIfLive } });
  }

  /** Add an event, and return its id. */
  async sendEvent(text: string, event: options.EventOptions = {}): Promise<string> {
    const id = event.id || randomId();
    await this.#tell(requests.event(text, { ...event, id }));
    return id;
  }

  async endEvent(id: string): Promise<bigint> {
    return this.#tell(requests.endEvent(id));
  }

  /** Replace the world's description. It needs an API key. */
  async describe(description: options.DescriptionInput): Promise<bigint> {
    return this.#tell({ case: "description", value: description });
  }

  /** Speak to a character. Return the sequence to pass to `reaction`. */
  async say(subject: string, line: string): Promise<bigint> {
    return this.#tell(requests.approach(subject, "line", line));
  }

  /** Do something near a character. `deed` continues "The player", as in "hands over a leaf". */
  async act(subject: string, deed: string): Promise<bigint> {
    return this.#tell(requests.approach(subject, "deed", deed));
  }

  /** Wait for the answer to a line or a deed. It rejects if the director fails, or moderation holds the answer back. */
  async reaction(sequence: bigint, seconds = 600): Promise<Reaction> {
    let late: ApiError | undefined;
    const timer = setTimeout(
      () => {
        late = new UnavailableError(`no reaction came within ${seconds} s`, { reason: "DIRECTOR_SLOW" });
        this.inbox.update();
      },
      Math.min(seconds * 1000, 2 ** 31 - 1),
    );
    const find = () => this.#notices(sequence).map(outcome).find(Boolean) ?? late;
    const found = await this.inbox.require("the reaction", find).finally(() => clearTimeout(timer));
    if (found instanceof ApiError) throw found;
    return found;
  }

  /** Add what the vision model sees in a picture to the description, and return it. null removes it again. */
  async sendReference(image: Uint8Array | null, { subject, ...rest }: { subject?: string } = {}): Promise<string> {
    noMore(rest);
    const sequence = await this.#tell(requests.reference(image, subject));
    return this.#notices(sequence).find((kind) => kind.case === "seen")?.value.text ?? "";
  }

  /** Start a new shot from this image. The story goes on. */
  async cut(image: Uint8Array, more: { references?: Record<string, Uint8Array> } = {}): Promise<bigint> {
    const { references, ...rest } = more;
    noMore(rest);
    return this.#tell(requests.cut(image, references));
  }

  /** Send a sound file. Each utterance becomes an event, a line or a deed, as `mode` says. */
  async sendRecording(recording: Uint8Array, mode: options.SpeechMode = {}): Promise<Heard[]> {
    const { subject, lasting, deed, ...rest } = mode;
    noMore(rest);
    const value = { file: file("recording", recording), subject, lasting, deed };
    return this.#heard(await this.#tell({ case: "recording", value }));
  }

  /** Send live sound, as signed 16-bit little-endian samples. What is heard comes to `onEvent`. */
  sendSpeech(pcm: Uint8Array, format: { sampleRate: number; channels?: number } & options.SpeechMode): void {
    const { sampleRate, channels, subject, lasting, deed, ...rest } = format;
    noMore(rest);
    for (let start = 0; start < file("pcm", pcm).length; start += SPEECH_PIECE_BYTES) {
      // This is a copy, since the piece may wait for a connection while the caller fills its buffer again.
      const kind = { case: "pcm", value: Uint8Array.from(pcm.subarray(start, start + SPEECH_PIECE_BYTES)) } as const;
      const value = { kind, sampleRate, channels, subject, lasting, deed };
      const sequence = this.inbox.link.send({ case: "speech", value });
      this.#speechStart ??= sequence;
    }
  }

  /** End the utterance under way, and return all that was heard since the last end. */
  async endSpeech(): Promise<Heard[]> {
    const first = this.#speechStart;
    this.#speechStart = undefined;
    const last = await this.#ask({ case: "speech", value: { end: true } });
    return this.#heard(first ?? last, last);
  }

  protected override expectsFrames(): boolean {
    const { session } = this;
    return session.mode !== Mode.STEPPED || this.position < firstFrame(session, this.inbox.link.ledger.nextChunk);
  }

  /** The server would end the stream over an input of the other mode. */
  #in(mode: Mode) {
    if (this.session.mode !== mode) {
      throw new InvalidRequestError(`this needs a session with mode "${Mode[mode].toLowerCase()}"`);
    }
    return this.inbox.link;
  }

  #tell(kind: requests.Story): Promise<bigint> {
    return this.#ask({ case: "story", value: { kind } });
  }

  #ask(input: Input): Promise<bigint> {
    const answer = this.inbox.link.ask(input);
    this.inbox.update();
    return answer;
  }

  #notices(first: bigint, last = first): Notice["kind"][] {
    return this.inbox.notices.filter(({ sequence }) => first <= sequence && sequence <= last).map(({ kind }) => kind);
  }

  #heard(first: bigint, last = first): Heard[] {
    return this.#notices(first, last).flatMap((kind) => (kind.case === "heard" ? [kind.value] : []));
  }
}

function checkAction(action: options.ActionInput): void {
  if (typeof action !== "object" || !action) throw wrong("an action", "an object, such as { forward: 1 }", action);
  const { forward = 0, lateral = 0, yaw = 0, pitch = 0, jump, perspective, buttons, $typeName, ...rest } = action;
  noMore(rest);
  for (const [name, value] of Object.entries({ forward, lateral })) {
    if (![-1, 0, 1].includes(value)) throw wrong(name, "-1, 0 or 1", value);
  }
  for (const [name, value] of Object.entries({ yaw, pitch })) {
    if (!(Math.abs(value) <= 180)) throw wrong(name, "from -180 to 180 degrees", value);
  }
}

function outcome(kind: Notice["kind"]): Reaction | ApiError | undefined {
  if (kind.case === "reaction") return kind.value;
  const isFinal = kind.case === "setback" && /^(DIRECTOR_FAILED|MODERATION_)/.test(kind.value.reason);
  return isFinal ? apiError(kind.value.message, { reason: kind.value.reason }) : undefined;
}

/** The number of delivered frames before a chunk. */
function firstFrame(session: Session, chunk: bigint): number {
  const { chunkLength, fps, geometry } = session.settings as Required<Settings>;
  const { firstLatentFrames, framesPerLatent } = geometry as Geometry;
  const generated = firstLatentFrames + (Number(chunk) * chunkLength - 1) * framesPerLatent;
  return chunk === 0n ? 0 : Math.floor(((generated - 1) * (session.delivery?.fps || fps)) / fps) + 1;
}
