/** Turns a caller's options into the API's messages. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import { InvalidRequestError } from "../errors.js";
import { Role, SessionOrder, TokenScope } from "../gen/worldloom/v1/session_pb.js";
import type { StoryInputSchema } from "../gen/worldloom/v1/story_pb.js";
import { Codec, ImageFit, Mode, Perspective, type PromptSchema, SettingsSchema } from "../gen/worldloom/v1/world_pb.js";
import * as check from "./arguments.js";
import { choose, duration, noMore, optional, sessionName, text, whole } from "./arguments.js";
import type * as options from "./options.js";

export type Story = NonNullable<MessageInitShape<typeof StoryInputSchema>["kind"]>;

export function createSession(given: options.CreateOptions) {
  const { image, references, description, model, perspective, fit, maxSeconds, ...more } = given;
  const { prompt: words, settings: chosen, requestId, ...shared } = more;
  const session = {
    ...sessionFields(shared),
    image: check.file("image", image),
    references: check.files("references", references),
    prompt: optional(words, prompt),
    description,
    model: optional(model, (name) => check.resourceName("models", name)),
    settings: optional(chosen, settings),
    perspective: choose("perspective", Perspective, perspective),
    imageFit: choose("fit", ImageFit, fit),
    maxDuration: duration("maxSeconds", maxSeconds),
  };
  return { session, requestId: check.requestId(requestId) };
}

export function forkSession({ chunkCount, seed, requestId, ...shared }: options.ForkOptions) {
  const numbers = { chunkCount: whole("chunkCount", chunkCount), seed: whole("seed", seed) };
  return { ...sessionFields(shared), ...numbers, requestId: check.requestId(requestId) };
}

export function updateSession(name: string, { labels, title, maxSeconds, requestId, ...rest }: options.UpdateOptions) {
  noMore(rest);
  const given = Object.entries({ labels, title, max_duration: maxSeconds }).filter(([, value]) => value !== undefined);
  const maxDuration = duration("maxSeconds", maxSeconds ?? undefined);
  return {
    session: { name, labels: check.labels(labels), title: optional(title, (it) => text("title", it)), maxDuration },
    updateMask: { paths: given.map(([path]) => path) },
    requestId: check.requestId(requestId),
  };
}

export function listSessions({ labels, order, ...rest }: options.ListOptions) {
  noMore(rest);
  return { labels: check.labels(labels), order: choose("order", SessionOrder, order) };
}

export function createToken(role: options.RoleName, { scopes, seconds, ...rest }: options.TokenOptions) {
  noMore(rest);
  // The API reads no scopes as all of them.
  if (scopes !== undefined && !(Array.isArray(scopes) && scopes.length > 0)) {
    throw new InvalidRequestError("scopes must list at least one; a spectator's token can send nothing");
  }
  return {
    role: choose("role", Role, role),
    scopes: scopes?.map((scope) => choose("a scope", TokenScope, String(scope))),
    ttl: duration("seconds", seconds),
  };
}

export function getThumbnail({ frame, maxSide, ...rest }: options.ThumbnailOptions) {
  noMore(rest);
  if (frame === "start") return { maxSide, picture: { case: "startImage", value: true } as const };
  return { maxSide, picture: optional(whole("frame", frame), (value) => ({ case: "frame", value }) as const) };
}

export function listUsage({ session, labels, startTime, endTime, tenant, ...rest }: options.UsageOptions) {
  noMore(rest);
  const period = { startTime: timestamp("startTime", startTime), endTime: timestamp("endTime", endTime) };
  return { session: optional(session, sessionName), labels: check.labels(labels), tenant, ...period };
}

export function erase({ labels, tenant, requestId, ...rest }: options.EraseOptions) {
  noMore(rest);
  return { labels: check.labels(labels), tenant, requestId: check.requestId(requestId) };
}

export function watchEvents({ session, labels, cursor = "", tenant, ...rest }: options.WatchOptions) {
  noMore(rest);
  return { name: optional(session, sessionName), labels: check.labels(labels), cursor: text("cursor", cursor), tenant };
}

export function exportVideo({ startFrame, endFrame, lossless, bitrate, ...rest }: options.VideoOptions) {
  noMore(rest);
  const frames = { startFrame: whole("startFrame", startFrame), endFrame: whole("endFrame", endFrame) };
  return { ...frames, codec: codec(lossless), bitrate: whole("bitrate", bitrate) };
}

export function prompt(value: options.PromptInput): MessageInitShape<typeof PromptSchema> {
  if (typeof value === "string") return { kind: { case: "text", value } };
  if (typeof value !== "object" || !value) throw check.wrong("prompt", "a string or an object", value);
  const { scene, character, event, ...rest } = value;
  noMore(rest);
  return { kind: { case: "structured", value: { scene, character, event } } };
}

export function event(words: string, { subject, start, seconds, lasting, id, ...rest }: options.EventOptions): Story {
  noMore(rest);
  const times = { start: duration("start", start, 0), duration: duration("seconds", seconds) };
  return { case: "event", value: { text: text("an event", words), subject, lasting, id, ...times } };
}

export function endEvent(id: string): Story {
  return { case: "endEvent", value: text("id", id) };
}

export function approach(subject: string, kind: "line" | "deed", words: string): Story {
  const value = { subject: text("subject", subject), kind: { case: kind, value: text(kind, words) } };
  return { case: "approach", value };
}

export function reference(image: Uint8Array | null, subject: string | undefined): Story {
  return { case: "reference", value: { image: image === null ? undefined : check.file("image", image), subject } };
}

export function cut(image: Uint8Array, references: Record<string, Uint8Array> | undefined): Story {
  const value = { image: check.file("image", image), cut: true, references: check.files("references", references) };
  return { case: "reference", value };
}

function sessionFields({ mode, lossless, sound, delivery, title, labels, ...rest }: options.ForkOptions) {
  noMore(rest);
  const video = { mode: choose("mode", Mode, mode), codec: codec(lossless), sound, delivery };
  return { ...video, title: optional(title, (it) => text("title", it)), labels: check.labels(labels) };
}

function settings({ seed, ...chosen }: options.SettingsInput) {
  const unknown = Object.keys(chosen).find((name) => !(name in SettingsSchema.field || name.startsWith("$")));
  if (unknown) throw check.wrong("a setting", `one of ${Object.keys(SettingsSchema.field).join(", ")}`, unknown);
  // The geometry is the model's to choose.
  return { ...chosen, seed: whole("seed", seed), geometry: undefined };
}

function codec(lossless: boolean | undefined): Codec | undefined {
  return optional(lossless, (exact) => (exact ? Codec.H264_LOSSLESS : Codec.H264));
}

function timestamp(name: string, time: Date | undefined) {
  if (time !== undefined && !(time instanceof Date && time.getTime() >= 0)) throw check.wrong(name, "a Date", time);
  return optional(time, timestampFromDate);
}
