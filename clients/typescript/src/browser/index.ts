/** Importing this module defines the <worldloom-player> element. */

import { WorldloomPlayer } from "./player.js";

export * from "../errors.js";
export { Key } from "../gen/worldloom/v1/play_pb.js";
export { Author, StoryEntryKind } from "../gen/worldloom/v1/story_pb.js";
export { Perspective } from "../gen/worldloom/v1/world_pb.js";
export type { StoryKind } from "./calls.js";
export type { PlayerEventMap, PlayerEvents } from "./events.js";
export type { Control, Controls } from "./input/controls.js";
export type { Stats } from "./meter.js";
export { explain, type State, type Status } from "./status.js";
export type { Scope } from "./world.js";
export { WorldloomPlayer };

declare global {
  interface HTMLElementTagNameMap {
    "worldloom-player": WorldloomPlayer;
  }
}

if (!customElements.get("worldloom-player")) customElements.define("worldloom-player", WorldloomPlayer);
