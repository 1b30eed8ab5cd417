/** A client's addresses, credentials and open channel. It knows which address to try next. */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { type ChannelCredentials, credentials } from "@grpc/grpc-js";
import { Credential } from "../credential.js";
import { InvalidRequestError, StateError, UnavailableError } from "../errors.js";
import { Outage, type Patience } from "../outage.js";
import type { LinkOptions } from "../play/link.js";
import { noMore } from "./arguments.js";
import { Channel, type Method } from "./channel.js";
import type { ClientOptions } from "./options.js";

// An address that has never answered is more likely wrong than restarting.
const FIRST_CONTACT_SECONDS = 3;
const PAGE_SIZE = 500;

export class Connection implements Patience {
  readonly credential: Credential;
  readonly #addresses: string[];
  readonly #tls: ChannelCredentials;
  readonly #reconnectSeconds: number;
  readonly #closing = new AbortController();
  #index = 0;
  #channel: Channel | undefined; // It leads to the address at #index.
  #answered = false;

  constructor({ server, apiKey, tls, serverCa, reconnectSeconds = 120, ...rest }: ClientOptions) {
    noMore(rest);
    if (!(reconnectSeconds >= 0)) throw new InvalidRequestError("reconnectSeconds must be a number from 0 up");
    if (serverCa !== undefined && !Buffer.from(serverCa).includes("-----BEGIN CERTIFICATE-----")) {
      throw new InvalidRequestError("serverCa holds no certificate in PEM form; give the contents of the CA's file");
    }
    this.#addresses = addresses(server ?? (process.env.WORLDLOOM_SERVER || "localhost:50051"));
    this.credential = new Credential(apiKey ?? process.env.WORLDLOOM_API_KEY ?? "");
    const authority = serverCa === undefined ? null : Buffer.from(serverCa);
    this.#tls = tls || authority ? credentials.createSsl(authority) : credentials.createInsecure();
    this.#reconnectSeconds = reconnectSeconds;
    setMaxListeners(0, this.closing); // Each open call listens.
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  get seconds(): number {
    return this.#answered ? this.#reconnectSeconds : Math.min(this.#reconnectSeconds, FIRST_CONTACT_SECONDS);
  }

  get addressCount(): number {
    return this.#addresses.length;
  }

  close(): void {
    this.#closing.abort(new StateError("the client is closed"));
    this.#channel?.close();
  }

  /** Make a unary call that is safe to repeat. */
  call<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    request: MessageInitShape<In>,
  ): Promise<MessageShape<Out>> {
    return this.retrying((channel, token) => channel.call(method, request, token));
  }

  /** Yield what `items` finds on each page. A page is fetched once the one before it is used up. */
  async *pages<In extends DescMessage, Out extends DescMessage, Item>(
    method: Method<In, Out>,
    request: MessageInitShape<In>,
    items: (page: MessageShape<Out>) => Item[],
  ): AsyncGenerator<Item, void> {
    let pageToken = "";
    do {
      const page = await this.call(method, { ...request, pageSize: PAGE_SIZE, pageToken });
      yield* items(page);
      pageToken = "nextPageToken" in page ? String(page.nextPageToken) : "";
    } while (pageToken);
  }

  /** Run `attempt` on each address in turn until a server answers it, or `stop` is aborted. */
  async retrying<T>(attempt: (channel: Channel, token: string) => Promise<T>, stop = this.closing): Promise<T> {
    const outage = new Outage(this);
    for (let refreshed = false; ; ) {
      let token = "";
      let channel: Channel | undefined;
      try {
        token = await this.credential.get();
        stop.throwIfAborted();
        channel = this.#channel ??= this.#open(this.#index);
        await channel.connect();
        stop.throwIfAborted();
        const result = await attempt(channel, token);
        this.#answered = true;
        return result;
      } catch (error) {
        stop.throwIfAborted();
        if (!refreshed && this.credential.expire(token, error)) {
          refreshed = true;
          continue;
        }
        if (!(error instanceof UnavailableError)) throw error;
        this.#answered ||= error.reason !== "";
        this.abandon(channel);
        const pause = outage.failed(error);
        if (pause === undefined) throw error;
        await sleep(pause * 1000, undefined, { signal: stop }).catch(() => stop.throwIfAborted());
      }
    }
  }

  /** Move on to the next address, unless another call that failed on this channel already has. */
  abandon(channel: Channel | undefined): void {
    if (!channel || channel !== this.#channel) return;
    channel.close();
    this.#channel = undefined;
    this.#index++;
  }

  /** Return the `dial` of one Play stream. Each try has a connection of its own, to the next address. */
  dialler(): LinkOptions["dial"] {
    let index = this.#index;
    return (token, { message, end }) =>
      this.#open(index++).play(token, {
        end,
        message: (response) => {
          this.#answered = true;
          if (!this.#channel) this.#index = index - 1; // The next call or stream starts with the address that works.
          message(response);
        },
      });
  }

  #open(index: number): Channel {
    return new Channel(this.#addresses[index % this.addressCount] as string, this.#tls, this.closing);
  }
}

function addresses(server: string | string[]): string[] {
  const listed = (typeof server === "string" ? server.split(",") : server).map((address) => address.trim());
  const found = [...new Set(listed.filter(Boolean))];
  if (found.length === 0) throw new InvalidRequestError("there is no server address; give one like localhost:50051");
  for (const address of found) {
    if (/^(https?|grpcs?):\/\//.test(address)) {
      throw new InvalidRequestError(`the server address ${address} is a URL; write HOST:PORT, and set tls if needed`);
    }
    if (!address.includes(":")) {
      throw new InvalidRequestError(`the server address ${address} has no port; write it like ${address}:50051`);
    }
  }
  return found;
}
