// The calls that the gateway makes for this page with its own API key.

import type { JsonObject } from "@bufbuild/protobuf";
import { Gateway, type Method, type RequestOf, type ResponseOf } from "../src/browser/gateway.js";

export interface Example {
  id: string;
  title: string;
  summary: string;
  /** A Session with only a description and a perspective, in proto3 JSON. */
  world: JsonObject;
}

interface Setup {
  examples: Example[];
  publicUrl: string;
}

export const gateway = new Gateway(location.origin);
let setup: Setup | undefined;

/** The reply gives a new visitor its cookie. Tabs take turns, or each would get another and overwrite the last. */
export async function setUp(): Promise<Setup> {
  setup ??= JSON.parse(
    new TextDecoder().decode(await navigator.locks.request("setup", () => gateway.post("setup", null))),
  ) as Setup;
  return setup;
}

export async function call<M extends Method>(method: M, request: RequestOf<M>): Promise<ResponseOf<M>> {
  await setUp();
  return gateway.call(method, request);
}

export const pageOf = (name: string) => `/play#world=${name.replace("sessions/", "")}`;
