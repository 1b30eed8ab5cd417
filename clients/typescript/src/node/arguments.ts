/** Checks of what a caller passes. Plain JavaScript has no compiler to make them, and protobuf would hide the fault. */

import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { InvalidRequestError } from "../errors.js";
import { randomId } from "../play/ledger.js";
import type { Labels, SessionRef, Whole } from "./options.js";

export function wrong(name: string, wanted: string, value: unknown): InvalidRequestError {
  const isShort = typeof value !== "object" && typeof value !== "function" && String(value).length < 64;
  return new InvalidRequestError(`${name} must be ${wanted}, not ${isShort ? String(value) : `this ${typeof value}`}`);
}

/** Refuse options that are left over. A misspelt `scopes` or `labels` would otherwise widen the call. */
export function noMore(rest: object): void {
  const [name] = Object.keys(rest);
  if (name !== undefined) throw new InvalidRequestError(`there is no option called ${name}`);
}

/** Convert a value that may be left out. */
export function optional<T, U>(value: T | undefined, convert: (value: T) => U): U | undefined {
  return value === undefined ? undefined : convert(value);
}

export function text(name: string, value: string): string {
  if (typeof value !== "string") throw wrong(name, "a string", value);
  return value;
}

export function file(name: string, value: Uint8Array): Uint8Array {
  if (!(value instanceof Uint8Array)) throw wrong(name, "the bytes of a file, as readFile gives them", value);
  return value;
}

export function files(name: string, value: Record<string, Uint8Array> = {}): Record<string, Uint8Array> {
  return Object.fromEntries(Object.entries(value).map(([key, bytes]) => [key, file(`${name}.${key}`, bytes)]));
}

export function whole(name: string, value: Whole | undefined): bigint | undefined {
  if (typeof value === "bigint" || value === undefined) return value;
  if (!Number.isSafeInteger(value)) throw wrong(name, "a whole number", value);
  return BigInt(value);
}

export function duration(name: string, seconds: number | undefined, least = 0.001) {
  if (seconds === undefined) return undefined;
  if (!(typeof seconds === "number" && seconds >= least && seconds < 1e10)) {
    throw wrong(name, `a number of seconds from ${least} up`, seconds);
  }
  return durationFromMs(seconds * 1000);
}

/** Return the value of an enum by its name in lower case, or the unspecified one. */
export function choose(name: string, values: object, choice: string | undefined): number {
  const named = Object.entries(values).filter(([, value]) => typeof value === "number" && value > 0);
  const choices = new Map<string, number>(named.map(([key, value]) => [key.toLowerCase(), value]));
  const value = choice === undefined ? 0 : choices.get(choice);
  if (value === undefined) throw wrong(name, `one of ${[...choices.keys()].join(", ")}`, choice);
  return value;
}

export function labels(value: Labels = {}): Labels {
  if (Object.prototype.toString.call(value) !== "[object Object]") throw wrong("labels", "a plain object", value);
  for (const [key, label] of Object.entries(value)) text(`the label ${key}`, label);
  return value;
}

export function resourceName(collection: string, name: string): string {
  return text("a name", name).startsWith(`${collection}/`) ? name : `${collection}/${name}`;
}

export function sessionName(session: SessionRef): string {
  const name = typeof session === "string" ? session : session?.name;
  if (typeof name !== "string") throw wrong("session", "a Session or its name", session);
  return resourceName("sessions", name);
}

export function requestId(value: string | undefined): string {
  return optional(value, (id) => text("requestId", id)) || randomId();
}
