/** What the client's methods take. docs/typescript.md and the comments in the .proto files explain the values. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { TokenSource } from "../credential.js";
import type { Key } from "../gen/worldloom/v1/play_pb.js";
import type { Role, SessionOrder, TokenScope } from "../gen/worldloom/v1/session_pb.js";
import type { WorldDescriptionSchema } from "../gen/worldloom/v1/story_pb.js";
import type * as world from "../gen/worldloom/v1/world_pb.js";

/** The names of an enum's values, in lower case. */
export type Choice<Enum> = Lowercase<Exclude<keyof Enum, "UNSPECIFIED" | number | symbol>>;
export type KeyName = Choice<typeof Key>;
export type RoleName = Choice<typeof Role>;
export type ScopeName = Choice<typeof TokenScope>;
export type PerspectiveName = Choice<typeof world.Perspective>;

/** A Session, or its name. */
export type SessionRef = string | { name: string };
export type Whole = number | bigint;
export type Labels = Record<string, string>;
/** Raw text, or the parts of a structured prompt. In a change, a part that is left out keeps its value. */
export type PromptInput = string | { scene?: string; character?: string; event?: string };
export type DescriptionInput = MessageInitShape<typeof WorldDescriptionSchema>;
export type ActionInput = MessageInitShape<typeof world.ActionSchema>;
export type SettingsInput = Partial<Omit<world.Settings, "$typeName" | "$unknown" | "seed"> & { seed: Whole }>;

export interface ClientOptions {
  /** "host:port", or several replicas as a list or with commas. By default WORLDLOOM_SERVER, then localhost:50051. */
  server?: string | string[];
  /** An API key, a session token, or a function that gives a new one. By default WORLDLOOM_API_KEY. */
  apiKey?: TokenSource;
  tls?: boolean;
  /** The PEM certificate of the authority that signed the server's. It turns TLS on. */
  serverCa?: string | Uint8Array;
  /** How long an outage may last. The default is 120. */
  reconnectSeconds?: number;
}

export interface Repeatable {
  /** Makes the call safe to repeat after your own program restarts. The client's own retries need none. */
  requestId?: string;
}

interface SessionOptions extends Repeatable {
  mode?: Choice<typeof world.Mode>;
  lossless?: boolean;
  sound?: boolean;
  delivery?: MessageInitShape<typeof world.DeliverySchema>;
  title?: string;
  labels?: Labels;
}

export interface CreateOptions extends SessionOptions {
  /** The bytes of a picture file. */
  image: Uint8Array;
  prompt?: PromptInput;
  description?: DescriptionInput;
  references?: Record<string, Uint8Array>;
  model?: string;
  settings?: SettingsInput;
  perspective?: PerspectiveName;
  fit?: Choice<typeof world.ImageFit>;
  maxSeconds?: number;
}

export interface ForkOptions extends SessionOptions {
  chunkCount?: Whole;
  seed?: Whole;
}

/** What is left out stays as it is. */
export interface UpdateOptions extends Repeatable {
  /** They replace all earlier ones. */
  labels?: Labels;
  title?: string;
  /** null lifts the cap. */
  maxSeconds?: number | null;
}

export interface ListOptions {
  labels?: Labels;
  order?: Choice<typeof SessionOrder>;
}

export interface TokenOptions {
  /** By default, all of them. */
  scopes?: ScopeName[];
  seconds?: number;
}

export interface ThumbnailOptions {
  /** By default, the latest. */
  frame?: Whole | "start";
  maxSide?: number;
}

export interface UsageOptions {
  session?: SessionRef;
  labels?: Labels;
  startTime?: Date;
  endTime?: Date;
  tenant?: string;
}

export interface EraseOptions extends Repeatable {
  labels: Labels;
  tenant?: string;
}

export interface EventOptions {
  subject?: string;
  /** Seconds from the world's start. By default, the next chunk. */
  start?: number;
  seconds?: number;
  lasting?: boolean;
  id?: string;
}

export interface WatchOptions {
  session?: SessionRef;
  labels?: Labels;
  /** Go on after this one, or with "0" from the oldest event that is kept. By default, start with the present. */
  cursor?: string;
  tenant?: string;
}

export interface VideoOptions {
  startFrame?: Whole;
  /** The first frame to leave out. */
  endFrame?: Whole;
  lossless?: boolean;
  bitrate?: Whole;
  onProgress?(framesDone: number, frameCount: number): void;
}

/** What each utterance becomes. By default it is a passing event. */
export interface SpeechMode {
  /** It is a line spoken to this character. */
  subject?: string;
  /** Only without a subject: the event lasts until it is ended. */
  lasting?: boolean;
  /** Only with a subject: it tells what the player does, as in `act`. */
  deed?: boolean;
}
