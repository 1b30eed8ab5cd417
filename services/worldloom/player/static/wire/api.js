// Calls the API through the gateway: unary calls by POST, and streams by WebSocket.

import { Codec } from "./protobuf.js";

const CALL_SECONDS = 120;

export class ApiError extends Error {
  constructor({ reason, message, retryAfter = null }) {
    super(message);
    this.reason = reason;
    this.retryAfter = retryAfter; // seconds, or null if trying again cannot help
  }
}

export const lost = () => new ApiError({ reason: "UNAVAILABLE", message: "the server does not answer", retryAfter: 0 });

async function post(path, body, seconds) {
  try {
    const response = await fetch(`/api/${path}`, { method: "POST", body, signal: AbortSignal.timeout(seconds * 1000) });
    if (response.ok) return new Uint8Array(await response.arrayBuffer());
    if (response.headers.get("Content-Type")?.includes("json")) throw new ApiError(await response.json());
    throw response.status >= 500 ? lost() : new ApiError({ reason: "REFUSED", message: await response.text() });
  } catch (error) {
    throw error instanceof ApiError && error.reason ? error : lost();
  }
}

export class Api {
  static async open() {
    // The reply gives a new visitor its cookie. Tabs take turns, or each would get another and overwrite the last.
    const setup = await navigator.locks.request("setup", () => post("setup", null, CALL_SECONDS));
    return new Api(JSON.parse(new TextDecoder().decode(setup)));
  }

  constructor(setup) {
    this.setup = setup;
    this.codec = new Codec(setup.schema.messages);
  }

  async call(method, request = {}, seconds = CALL_SECONDS) {
    const [input, output] = this.setup.schema.methods[method];
    return this.codec.decode(output, await post(method, this.codec.encode(input, request), seconds));
  }

  // `onEnd` is called once, unless the stream is closed from here. It gets no error if the stream ended well.
  stream(method, first, { token, onMessage, onEnd }) {
    const [input, output] = this.setup.schema.methods[method];
    const url = `${location.origin.replace("http", "ws")}/api/${method}`;
    const socket = new WebSocket(url, ["worldloom.v1", ...(token ? [`token.${token}`] : [])]);
    const send = (request) => socket.readyState === WebSocket.OPEN && socket.send(this.codec.encode(input, request));
    const close = () => {
      socket.onmessage = socket.onclose = null;
      socket.close();
    };
    socket.binaryType = "arraybuffer";
    socket.onopen = () => send(first);
    socket.onclose = ({ code }) => onEnd(code === 1000 ? null : lost());
    socket.onmessage = ({ data }) => {
      if (typeof data !== "string") return onMessage(this.codec.decode(output, new Uint8Array(data)));
      close();
      onEnd(new ApiError(JSON.parse(data)));
    };
    return { send, close };
  }
}
