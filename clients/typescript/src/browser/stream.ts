// One world as its token reaches it: the Play stream, and the unary calls.

import type { Credential } from "../credential.js";
import { AccessError, type ApiError, InvalidRequestError, StateError } from "../errors.js";
import { PlayRequestSchema, type PlayResponse } from "../gen/worldloom/v1/play_pb.js";
import { Role } from "../gen/worldloom/v1/session_pb.js";
import type { Input } from "../play/ledger.js";
import { Link } from "../play/link.js";
import { encode, type Gateway, MAX_MESSAGE_BYTES, type Method, type RequestOf, type ResponseOf } from "./gateway.js";
import { asApiError } from "./status.js";

const CALL_SECONDS = 10;
const THUMBNAIL_SECONDS = 60; // It may wait for a decoder.
const SEQUENCE_AND_ID_BYTES = 64;

export interface Target {
  gateway: Gateway;
  /** "sessions/{id}". */
  name: string;
  playing: boolean;
  /** Return the page's present token, with its way to a new one. */
  credential(): Credential;
}

export interface StreamHandlers {
  output(output: PlayResponse["output"]): void;
  retrying(error: ApiError): void;
  ended(error?: ApiError): void;
}

/** Owns the link, and replaces it after a rewind. It tries again for as long as the page is open. */
export class WorldStream {
  readonly target: Target;
  readonly #on: StreamHandlers;
  #credential: Credential;
  #link: Link | undefined;
  #begun: Promise<Link> | undefined; // It settles at the link's first attach, or at its end.

  constructor(target: Target, on: StreamHandlers) {
    this.target = target;
    this.#on = on;
    this.#credential = target.credential();
  }

  /** The link while it has a connection. Input that matters only now is dropped without one. */
  get live(): Link | undefined {
    return this.#link?.attached ? this.#link : undefined;
  }

  start(): void {
    this.#credential = this.target.credential();
    this.#open();
  }

  stop(): void {
    const link = this.#link;
    this.#link = undefined;
    link?.close();
  }

  /** Send a prompt or a story input, waiting through any outage, and resolve once it is durable. */
  async ask(input: Input): Promise<void> {
    if (!this.target.playing) throw new AccessError("a spectator cannot steer", { reason: "FORBIDDEN" });
    // The gateway would cut the connection, and the link would send it again on the next one.
    if (encode(PlayRequestSchema, { input }).length > MAX_MESSAGE_BYTES - SEQUENCE_AND_ID_BYTES) {
      throw new InvalidRequestError("the gateway takes at most 8 MiB in one message", { reason: "INVALID_ARGUMENT" });
    }
    if (!this.#begun) throw notPlaying();
    await (await this.#begun).ask(input);
  }

  async call<M extends Method>(method: M, request: RequestOf<M>, refreshed = false): Promise<ResponseOf<M>> {
    const token = await this.#credential.get();
    const seconds = method === "getThumbnail" ? THUMBNAIL_SECONDS : CALL_SECONDS;
    try {
      return await this.target.gateway.call(method, request, { token, seconds });
    } catch (error) {
      if (refreshed || !this.#credential.expire(token, error)) throw error;
      return this.call(method, request, true);
    }
  }

  #open(): void {
    this.stop();
    const { gateway, name, playing } = this.target;
    this.#begun = new Promise((resolve, reject) => {
      const link: Link = new Link({
        name,
        role: playing ? Role.PLAYER : Role.SPECTATOR,
        skipsOutages: !playing,
        waitsForRoom: true,
        patience: { seconds: Infinity, addressCount: 1 },
        credential: this.#credential,
        dial: (token, events) => gateway.stream("play", events, token),
        onOutput: (output) => {
          if (output.case === "attached") resolve(link);
          this.#on.output(output);
        },
        onRetry: (error) => {
          link.ledger.forgetControls(); // A key may be released meanwhile. The page says what is held once it attaches.
          this.#on.retrying(error);
        },
        onEnd: (error) => {
          reject(error ?? notPlaying());
          if (link === this.#link) this.#ended(error === undefined ? undefined : asApiError(error));
        },
      });
      this.#link = link;
    });
    this.#begun.catch(() => {}); // Only an input that waits for it needs to know.
  }

  #ended(error?: ApiError): void {
    if (error?.reason === "REWOUND") {
      this.#open();
      this.#on.retrying(error);
    } else {
      this.#on.ended(error);
    }
  }
}

export const notPlaying = () => new StateError("no world is being played", { reason: "NOT_PLAYING" });
