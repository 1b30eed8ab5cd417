/** One gRPC connection, and the four kinds of call on it. No other module makes a gRPC call. */

import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import {
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { encode } from "../encoding.js";
import { SessionService } from "../gen/worldloom/v1/session_service_pb.js";
import type { Transport, TransportEvents } from "../play/link.js";
import { noAnswer, statusError } from "./status.js";

const CALL_SECONDS = 120;
const CONNECT_SECONDS = 10;
const OPTIONS: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": 65 * 2 ** 20,
  "grpc.keepalive_time_ms": 10_000,
  "grpc.keepalive_timeout_ms": 10_000,
  // A new channel is then a new connection, which a load balancer can send to another replica.
  "grpc.use_local_subchannel_pool": 1,
  // Retries are made by this package. With its own, gRPC would keep a copy of what a stream has sent.
  "grpc.enable_retries": 0,
};

export type Method<In extends DescMessage, Out extends DescMessage> = DescMethod & { input: In; output: Out };

export class Channel {
  readonly address: string;
  readonly #client: grpc.Client;
  readonly #closing: AbortSignal;

  /** `closing` cancels every call. */
  constructor(address: string, credentials: grpc.ChannelCredentials, closing: AbortSignal) {
    const isLocal = /^(localhost:|127\.|\[::1\]:|unix:)/.test(address);
    this.address = address;
    this.#client = new grpc.Client(address, credentials, { ...OPTIONS, "grpc.enable_http_proxy": Number(!isLocal) });
    this.#closing = closing;
  }

  /** Calls that are under way go on. */
  close(): void {
    this.#client.close();
  }

  async call<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    request: MessageInitShape<In>,
    token: string,
  ): Promise<MessageShape<Out>> {
    const bytes = encode<In>(method.input, request);
    const options = { deadline: Date.now() + CALL_SECONDS * 1000 };
    return new Promise((resolve, reject) => {
      const done = this.#callback<MessageShape<Out>>(resolve, reject);
      this.#guard(this.#client.makeUnaryRequest(...wire<Out>(method), bytes, headers(token), options, done));
    });
  }

  /** Yield a stream's responses. `silence` gives the seconds that the next one may take, and `stop` cancels it. */
  async *download<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    request: MessageInitShape<In>,
    token: string,
    { silence, stop }: { silence?: () => number; stop?: AbortSignal } = {},
  ): AsyncGenerator<MessageShape<Out>, void> {
    const bytes = encode<In>(method.input, request);
    const call = this.#guard(this.#client.makeServerStreamRequest(...wire<Out>(method), bytes, headers(token)), stop);
    const expect = () => silence && setTimeout(() => call.destroy(this.#silent(silence())), silence() * 1000);
    let timer = expect();
    try {
      for await (const response of call) {
        clearTimeout(timer);
        yield response;
        timer = expect();
      }
    } catch (error) {
      throw isStatus(error) ? statusError(error, this.address) : error;
    } finally {
      clearTimeout(timer);
      call.cancel();
    }
  }

  upload<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    requests: AsyncIterable<MessageInitShape<In>>,
    token: string,
  ): Promise<MessageShape<Out>> {
    async function* encoded() {
      for await (const request of requests) yield encode<In>(method.input, request);
    }
    return new Promise((resolve, reject) => {
      const done = this.#callback<MessageShape<Out>>(resolve, reject);
      const call = this.#guard(this.#client.makeClientStreamRequest(...wire<Out>(method), headers(token), done));
      call.once("status", () => call.destroy()); // A refusal can come before the last request is written.
      pipeline(encoded, call as Writable).catch((error) => {
        reject(error);
        call.cancel();
      });
    });
  }

  /** Open a Play stream, whose end also closes this channel. */
  play(token: string, events: TransportEvents): Transport {
    const method = SessionService.method.play;
    const call = this.#guard(this.#client.makeBidiStreamRequest(...wire<typeof method.output>(method), headers(token)));
    call.on("data", events.message);
    // The status can arrive while messages still wait to be read, and they come first.
    call.once("status", (status: grpc.StatusObject) => {
      call.once("end", () =>
        events.end(status.code === grpc.status.OK ? undefined : statusError(status, this.address)),
      );
    });
    return {
      send: (request) => call.write(encode(method.input, request)),
      setPaused: (paused) => (paused ? call.pause() : call.resume()),
      close: () => {
        call.cancel();
        call.resume(); // A call is freed only once its messages are read.
        this.close();
      },
    };
  }

  /** Wait for the connection, or for its failure. gRPC would wait for minutes on a host that drops packets. */
  async connect(): Promise<void> {
    const { IDLE, CONNECTING } = grpc.connectivityState;
    const channel = this.#client.getChannel();
    const deadline = Date.now() + CONNECT_SECONDS * 1000;
    for (;;) {
      const state = channel.getConnectivityState(true);
      if (state === grpc.connectivityState.SHUTDOWN) throw noAnswer(this.address, "the connection was closed");
      if (state !== IDLE && state !== CONNECTING) return;
      const late = await new Promise((resolve) => channel.watchConnectivityState(state, deadline, resolve));
      if (late) throw this.#silent(CONNECT_SECONDS);
    }
  }

  #silent(seconds: number): Error {
    return noAnswer(this.address, `it was silent for ${seconds} s`);
  }

  #callback<T>(resolve: (response: T) => void, reject: (error: Error) => void): grpc.requestCallback<T> {
    return (error, response) => (error ? reject(statusError(error, this.address)) : resolve(response as T));
  }

  #guard<Call extends grpc.ClientUnaryCall>(call: Call, stop?: AbortSignal): Call {
    const cancel = () => call.cancel();
    for (const signal of [this.#closing, stop]) {
      signal?.addEventListener("abort", cancel);
      call.once("status", () => signal?.removeEventListener("abort", cancel));
    }
    call.on("error", () => {}); // Each caller reads the status. An error that nobody hears would end the process.
    return call;
  }
}

/** Requests are encoded before gRPC gets them, since it would report a wrong value like a cut connection. */
function wire<Out extends DescMessage>(method: DescMethod & { output: Out }) {
  return [
    `/${method.parent.typeName}/${method.name}`,
    (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length),
    (bytes: Buffer) => fromBinary<Out>(method.output, bytes),
  ] as const;
}

function headers(token: string): grpc.Metadata {
  const metadata = new grpc.Metadata();
  // gRPC's own check would put the key into its message.
  if (/[^ -~]/.test(token.trim())) throw new TypeError("the API key or token holds characters that none has");
  if (token) metadata.set("authorization", `Bearer ${token.trim()}`);
  return metadata;
}

function isStatus(error: unknown): error is grpc.ServiceError {
  return error instanceof Error && "metadata" in error && error.metadata instanceof grpc.Metadata;
}
