// The element's DOM events. Each is a CustomEvent, and none bubbles.

import type { ApiError } from "../errors.js";
import type { Model } from "../gen/worldloom/v1/model_pb.js";
import type { ChunkReport, VideoPacket } from "../gen/worldloom/v1/play_pb.js";
import type { Session } from "../gen/worldloom/v1/session_pb.js";
import type { Notice, Subtitle } from "../gen/worldloom/v1/story_pb.js";
import type { Status } from "./status.js";

/** The `detail` of each event, by its type. */
export interface PlayerEvents {
  status: Status;
  /** A stream has attached, also after each reconnect. */
  attached: Session;
  /** Once for each world, when its model's controls are known. */
  model: Model;
  /** This frame is now on the screen. */
  frame: VideoPacket;
  /** A character has begun this line. */
  subtitle: Subtitle;
  notice: Notice;
  chunk: ChunkReport;
  /** The stream is over, and will not reconnect. There is no error if the world has reached its greatest length. */
  ended: { error: ApiError | undefined };
}

export type Announce = <Type extends keyof PlayerEvents>(type: Type, detail: PlayerEvents[Type]) => void;

export type PlayerEventMap = Omit<HTMLElementEventMap, keyof PlayerEvents> & {
  [Type in keyof PlayerEvents]: CustomEvent<PlayerEvents[Type]>;
};

interface TypedListeners {
  addEventListener<Type extends keyof PlayerEventMap>(
    type: Type,
    listener: (event: PlayerEventMap[Type]) => unknown,
    options?: boolean | AddEventListenerOptions,
  ): void;
  removeEventListener<Type extends keyof PlayerEventMap>(
    type: Type,
    listener: (event: PlayerEventMap[Type]) => unknown,
    options?: boolean | EventListenerOptions,
  ): void;
}

/** HTMLElement, with listeners that know the types above. */
export const PlayerElement = HTMLElement as new () => TypedListeners & HTMLElement;
