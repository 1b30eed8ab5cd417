/** The worldloom session API for Node. docs/typescript.md is its manual. */

// Messages hold bigints, which JSON.stringify refuses. These two convert a message, given its schema.
export { fromJson, toJson } from "@bufbuild/protobuf";
export type { TokenSource } from "./credential.js";
export * from "./errors.js";
export * from "./gen/worldloom/v1/events_pb.js";
export * from "./gen/worldloom/v1/model_pb.js";
export * from "./gen/worldloom/v1/play_pb.js";
export * from "./gen/worldloom/v1/session_pb.js";
export * from "./gen/worldloom/v1/session_service_pb.js";
export * from "./gen/worldloom/v1/story_pb.js";
export * from "./gen/worldloom/v1/usage_pb.js";
export * from "./gen/worldloom/v1/worker_service_pb.js";
export * from "./gen/worldloom/v1/world_pb.js";
export { Client } from "./node/client.js";
export type { StreamEvent } from "./node/inbox.js";
export type * from "./node/options.js";
export type { PlayerStream, StepOptions } from "./node/player.js";
export type { Stream, StreamOptions } from "./node/stream.js";
export type { EventWatch } from "./node/watch.js";
export type { Workers } from "./node/workers.js";
