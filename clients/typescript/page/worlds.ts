// Making a world and going to it, and the pictures of stored worlds.

import { encode, type RequestOf } from "../src/browser/gateway.js";
import { SessionService } from "../src/gen/worldloom/v1/session_service_pb.js";
import { call, pageOf } from "./site.js";

const THUMBNAIL_SIDE = 640;
const LEAVING_SECONDS = 10;

const visit = crypto.getRandomValues(new Uint8Array(16));
let entering: Promise<void> | undefined;

/** The same request has the same id for as long as the page is open, so one whose answer was lost makes no second world. */
async function requestIdOf(request: Uint8Array<ArrayBuffer>): Promise<string> {
  const digest = await crypto.subtle.digest("SHA-256", await new Blob([visit, request]).arrayBuffer());
  return btoa(String.fromCharCode(...new Uint8Array(digest)));
}

/** Make a world from the request that `write` gives, and go to it. A further call meanwhile only waits for the first. */
export function enterNew<M extends "createSession" | "forkSession">(
  method: M,
  write: () => Promise<RequestOf<M>>,
): Promise<void> {
  const enter = async () => {
    const request = await write();
    const requestId = await requestIdOf(encode(SessionService.method[method].input, request));
    location.assign(pageOf((await call(method, { ...request, requestId })).name));
    // A browser does not tell a page that its user has stopped it from leaving.
    await new Promise((resolve) => setTimeout(resolve, LEAVING_SECONDS * 1000));
  };
  entering ??= enter().finally(() => {
    entering = undefined;
  });
  return entering;
}

/** Return the address of a world's picture, by default its latest. All are of one size, which the server then keeps. */
export async function thumbnailOf(name: string, picture?: RequestOf<"getThumbnail">["picture"]): Promise<string> {
  const { jpeg } = await call("getThumbnail", { name, maxSide: THUMBNAIL_SIDE, ...(picture && { picture }) });
  return URL.createObjectURL(new Blob([jpeg.slice()], { type: "image/jpeg" }));
}

export const START_IMAGE = { case: "startImage", value: true } as const;
