// Calls the API through a gateway: unary calls by POST, and streams by WebSocket.

import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { AccessError, ApiError, apiError, InvalidRequestError, UnavailableError } from "../errors.js";
import { SessionService } from "../gen/worldloom/v1/session_service_pb.js";
import { element } from "./dom.js";

const CALL_SECONDS = 120;
export const MAX_MESSAGE_BYTES = 8 * 2 ** 20;

type Methods = typeof SessionService.method;
export type Method = keyof Methods;
export type RequestOf<M extends Method> = MessageInitShape<Methods[M]["input"]>;
export type ResponseOf<M extends Method> = MessageShape<Methods[M]["output"]>;

export interface StreamEvents<M extends Method> {
  message(response: ResponseOf<M>): void;
  /** Called once, unless the stream is closed from here. It gets no error if the stream ended well. */
  end(error?: ApiError): void;
}

export interface CallOptions {
  /** Without one, the gateway answers only its own page. */
  token?: string;
  seconds?: number;
}

const lost = () => new UnavailableError("the server does not answer", { reason: "UNAVAILABLE", retryAfter: 0 });

export class Gateway {
  readonly #api: string;

  /** `address` may be relative to the page, and may have a path if a proxy strips that. */
  constructor(address: string) {
    const url = element("a", { href: address }); // It parses as URL does, and does not throw.
    if (!/^https?:$/.test(url.protocol)) {
      const message = `the gateway's address must be like https://play.example.com, not "${address}"`;
      throw new InvalidRequestError(message, { reason: "INVALID_ARGUMENT" });
    }
    this.#api = `${url.origin}${url.pathname.replace(/\/$/, "")}/api/`;
  }

  async call<M extends Method>(method: M, request: RequestOf<M>, options: CallOptions = {}): Promise<ResponseOf<M>> {
    const { name, input, output } = SessionService.method[method];
    const reply = await this.post(
      options.token === undefined ? name : `token/${name}`,
      encode(input, request),
      options,
    );
    return fromBinary(output, reply) as ResponseOf<M>;
  }

  async post(
    path: string,
    body: BodyInit | null,
    { token, seconds = CALL_SECONDS }: CallOptions = {},
  ): Promise<Uint8Array> {
    const headers: HeadersInit = token === undefined ? {} : { Authorization: `Bearer ${checked(token)}` };
    const signal = AbortSignal.timeout(seconds * 1000);
    try {
      const response = await fetch(this.#api + path, { method: "POST", body, headers, signal });
      if (response.ok) return new Uint8Array(await response.arrayBuffer());
      if (response.headers.get("Content-Type")?.includes("json")) throw refusal(await response.text());
      throw response.status >= 500 ? lost() : new ApiError(await response.text(), { reason: "REFUSED" });
    } catch (error) {
      throw error instanceof ApiError && error.reason ? error : lost();
    }
  }

  stream<M extends "play" | "exportVideo">(method: M, events: StreamEvents<M>, token?: string) {
    const { name, input, output } = SessionService.method[method];
    // A browser can set no other header on a WebSocket than its subprotocols, and a URL would end up in logs.
    const protocols = ["worldloom.v1", ...(token === undefined ? [] : [`token.${checked(token)}`])];
    const socket = new WebSocket(this.#api.replace("http", "ws") + name, protocols);
    const listening = new AbortController();
    const { signal } = listening;
    let early: Uint8Array<ArrayBuffer>[] | undefined = []; // sent before the socket opened
    const close = () => {
      listening.abort();
      socket.close();
    };
    const end = (error?: ApiError) => {
      if (signal.aborted) return;
      close();
      events.end(error);
    };
    const onOpen = () => {
      for (const data of early ?? []) socket.send(data);
      early = undefined;
    };
    const onMessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
      if (typeof data === "string") end(refusal(data));
      else events.message(fromBinary(output, new Uint8Array(data)) as ResponseOf<M>);
    };
    const onClose = async ({ code }: CloseEvent) =>
      end(code === 1000 ? undefined : early ? await this.#whyShut() : lost());
    socket.binaryType = "arraybuffer";
    socket.addEventListener("open", onOpen, { signal });
    socket.addEventListener("message", onMessage, { signal });
    socket.addEventListener("close", onClose, { signal });
    const send = (request: RequestOf<M>) => {
      if (early) early.push(encode(input, request));
      else if (socket.readyState === WebSocket.OPEN) socket.send(encode(input, request));
    };
    return { send, close };
  }

  // Browsers do not say why a WebSocket did not open. Trying again cannot help an origin that is not allowed.
  async #whyShut(): Promise<ApiError> {
    const answer = await this.post("token/ListModels", null, { seconds: 2 }).catch((error: unknown) => error);
    return answer instanceof ApiError && answer.reason === "ORIGIN_NOT_ALLOWED" ? answer : lost();
  }
}

export const encode = (schema: DescMessage, message: object) => toBinary(schema, create(schema, { ...message }));

/** An API key that was given by mistake is not sent anywhere. */
function checked(token: string): string {
  if (/^eyJ[\w-]+\.[\w-]+\.[\w-]+$/.test(token)) return token;
  throw new AccessError("this is not a session token", { reason: "UNAUTHENTICATED" });
}

function refusal(json: string): ApiError {
  const { reason, message, retryAfter, metadata } = JSON.parse(json);
  // An error that this release does not know is still worth another try if the server says when.
  const otherwise = typeof retryAfter === "number" ? UnavailableError : ApiError;
  return apiError(message, { reason, retryAfter: retryAfter ?? undefined, metadata }, otherwise);
}
