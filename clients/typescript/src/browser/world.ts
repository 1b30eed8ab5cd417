// One open world: it takes the stream's outputs to the screen, the speaker and the look, and knows the state.

import { ApiError } from "../errors.js";
import type { Model } from "../gen/worldloom/v1/model_pb.js";
import type { Attached, PlayResponse, StateChange, VideoPacket } from "../gen/worldloom/v1/play_pb.js";
import { type Session, SessionState, TokenScope } from "../gen/worldloom/v1/session_pb.js";
import type { Subtitle } from "../gen/worldloom/v1/story_pb.js";
import { Mode } from "../gen/worldloom/v1/world_pb.js";
import type { ControlsChange } from "../play/ledger.js";
import type { Announce } from "./events.js";
import { InstantLook } from "./look/look.js";
import { Warp } from "./look/warp.js";
import { geometryOf, secondsIn } from "./media/geometry.js";
import { Screen, type ScreenEvents } from "./media/screen.js";
import { Speaker } from "./media/speaker.js";
import { Meter } from "./meter.js";
import { type PauseCalls, Pauses } from "./pauses.js";
import { Poster } from "./poster.js";
import { persist } from "./retry.js";
import type { Situation, State } from "./status.js";
import { type Target, WorldStream } from "./stream.js";
import type { View } from "./view.js";

const SCOPES = ["controls", "prompts", "events", "speech", "pictures"] as const;
export type Scope = (typeof SCOPES)[number];

const STATES: Partial<Record<SessionState, State>> = {
  [SessionState.PARKED]: "parked",
  [SessionState.QUEUED]: "queued",
  [SessionState.STARTING]: "starting",
  [SessionState.PAUSED]: "paused",
  [SessionState.RECOVERING]: "recovering",
  [SessionState.FINISHED]: "finished",
};

export interface WorldHost {
  view: View;
  announce: Announce;
  situation(situation: Situation): void;
}

/** Everything that it opens is closed by `close`. */
export class World {
  readonly stream: WorldStream;
  readonly speaker = new Speaker(() => this.#offerSound());
  readonly meter = new Meter();
  readonly screen: Screen;
  readonly look: InstantLook;
  readonly pauses: Pauses;
  /** As at the last attach. */
  session: Session | undefined;
  model: Model | undefined;
  scopes: Scope[] = [];
  readonly #host: WorldHost;
  readonly #closing = new AbortController();
  readonly #poster: Poster;
  #situation: Situation = { state: "idle" };
  #findsModel = false;
  #played = false; // It has a frame.

  constructor(target: Target, host: WorldHost) {
    const { signal } = this.#closing;
    const { view } = host;
    this.#host = host;
    this.stream = new WorldStream(target, {
      output: (output) => this.#take(output),
      retrying: (error) => this.#enter({ state: "reconnecting", error }),
      ended: (error) => this.#end(error),
    });
    const screenEvents: ScreenEvents = {
      shown: (packet, subtitles) => this.#shown(packet, subtitles),
      taken: (frame) => this.stream.live?.taken(frame),
      needsKeyFrame: () => this.stream.live?.send({ case: "keyFrame", value: {} }),
      failed: ({ message }) => this.#end(new ApiError(`this browser cannot decode the video (${message})`)),
    };
    this.screen = new Screen(view.screen, this.speaker, screenEvents, signal);
    this.look = new InstantLook(this, new Warp(view.screen, view.shifted), signal);
    this.#poster = new Poster(view.poster, () => this.picture(), signal);
    const pauseCalls: PauseCalls = {
      store: (paused) => this.stream.call(paused ? "pauseSession" : "resumeSession", { name: target.name }),
      suspend: (suspended) => this.steers && this.stream.live?.send({ case: "suspend", value: { suspended } }),
      refused: () => this.#enter(this.#situation),
    };
    this.pauses = new Pauses(pauseCalls, signal);
    for (const type of ["keydown", "pointerup", "click"]) {
      addEventListener(type, () => this.speaker.unblock(), { signal, capture: true });
    }
  }

  get live(): boolean {
    return this.#situation.state === "playing";
  }

  get attached(): boolean {
    return Boolean(this.stream.live);
  }

  get steers(): boolean {
    return this.scopes.includes("controls");
  }

  get capabilities() {
    return this.model?.capabilities;
  }

  get hasSound(): boolean {
    return Boolean(this.session?.sound) && Speaker.supported;
  }

  start(): void {
    this.screen.clear();
    this.stream.start();
    this.#enter({ state: "connecting" });
  }

  close(): void {
    this.stream.stop();
    this.#closing.abort();
    this.speaker.close();
    this.#host.view.erase();
  }

  steer(change: Required<ControlsChange>, acts: boolean): void {
    if (!this.steers) return;
    const sequence = this.stream.live?.steer(change);
    if (sequence && acts && this.live) this.meter.acted(sequence);
    this.look.sent(change.keys, sequence);
  }

  async picture(frame?: number | bigint): Promise<Blob> {
    const picture = frame === undefined ? { case: undefined } : ({ case: "frame", value: BigInt(frame) } as const);
    const { jpeg } = await this.stream.call("getThumbnail", { name: this.stream.target.name, picture });
    return new Blob([jpeg.slice()], { type: "image/jpeg" });
  }

  #take({ case: kind, value }: PlayResponse["output"]): void {
    if (kind === "attached") this.#attached(value);
    if (kind === "video") this.screen.add(value);
    if (kind === "aim") this.look.aimed(value);
    if (kind === "state") this.#changed(value);
    if (kind === "notice") this.#host.announce(kind, value);
    if (kind === "chunk") {
      this.screen.chunkEnded();
      this.#host.announce(kind, value);
    }
  }

  #attached({ session, scopes, perspective }: Attached): void {
    if (!session) return;
    const { playing } = this.stream.target;
    if (playing && session.mode === Mode.STEPPED) {
      throw new ApiError("only a program can steer a stepped world", { reason: "UNSUPPORTED" });
    }
    if (this.session && this.session.rewindCount !== session.rewindCount) this.#erase();
    if (!session.frameCount || (!playing && session.state !== SessionState.PLAYING)) this.#poster.show();
    this.#played = session.frameCount > 0;
    this.session = session;
    this.pauses.attached();
    // As in a request for a token, a player with no scope named has them all.
    const granted = scopes.map((scope) => TokenScope[scope]?.toLowerCase());
    this.scopes = playing ? SCOPES.filter((scope) => !granted.length || granted.includes(scope)) : [];
    this.screen.expect(session);
    this.look.release();
    this.#host.view.shape = geometryOf(session).delivered;
    this.#offerSound();
    if (!this.#findsModel) void persist(() => this.#findModel(session), this.#closing.signal);
    this.#findsModel = true;
    this.#host.announce("attached", { ...session, perspective });
    // The attach itself starts a parked world, and a place in the queue follows in a message of its own.
    const state = STATES[session.state] ?? "playing";
    if (this.attached)
      this.#enter({ state: state === "queued" || (playing && state === "parked") ? "starting" : state });
  }

  #changed({ state: told, queuePosition, suspended, playerAbsent }: StateChange): void {
    const state = STATES[told] ?? "playing";
    const playerLeft = playerAbsent && this.#played && !this.stream.target.playing;
    // The server waits a few seconds for the player before it parks the world, but the picture has stopped already.
    const deserted = playerLeft && (state === "playing" || suspended);
    this.#enter(deserted ? { state: "parked", playerLeft } : { state, queuePosition, suspended, playerLeft });
  }

  async #findModel(session: Session): Promise<void> {
    const { models } = await this.stream.call("listModels", { pageSize: 500 });
    const model = models.find(({ name }) => name === session.model);
    if (!model) throw new ApiError(`the server does not list ${session.model}`);
    if (this.#closing.signal.aborted) return;
    this.model = model;
    this.#host.announce("model", model);
  }

  /** Take away a picture that is not part of the world any more. */
  #erase(): void {
    this.screen.clear();
    this.#poster.reset();
    this.#host.view.erase();
  }

  #offerSound(): void {
    this.#host.view.unblock.hidden = !(this.hasSound && this.speaker.blocked);
  }

  #shown(packet: VideoPacket, subtitles: Subtitle[]): void {
    this.#played = true;
    this.#poster.covered();
    this.meter.shown(packet.inputSequence);
    if (this.steers) this.look.shown(packet);
    const lines = this.#host.view.showSubtitles(secondsIn(packet.timestamp), subtitles);
    for (const line of lines) this.#host.announce("subtitle", line);
    this.#host.announce("frame", packet);
  }

  #enter(situation: Situation): void {
    if (this.#closing.signal.aborted) return;
    this.#situation = situation;
    if (["paused", "parked", "finished"].includes(situation.state)) this.#poster.show();
    if (!this.live) this.meter.forget();
    this.pauses.follow(situation);
    this.#host.situation(situation);
  }

  #end(error?: ApiError): void {
    this.stream.stop();
    if (error) this.screen.clear();
    if (error?.reason === "MODERATION_REFUSED") this.#erase();
    this.#enter({ state: error ? "stopped" : "finished", error });
    this.#host.announce("ended", { error });
  }
}
