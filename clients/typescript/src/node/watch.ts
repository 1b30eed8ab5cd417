/** Follows session events through any number of connections, by their cursor. */

import { setTimeout as sleep } from "node:timers/promises";
import { AccessError, UnavailableError } from "../errors.js";
import type { SessionEvent, WatchEventsResponse } from "../gen/worldloom/v1/events_pb.js";
import { SessionService } from "../gen/worldloom/v1/session_service_pb.js";
import { MISSED_HEARTBEATS } from "../outage.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import type { WatchOptions } from "./options.js";
import * as requests from "./requests.js";

const FIRST_ANSWER_SECONDS = 20;
const LEAST_PAUSE = 0.05;

/** Session events in order, each once. Read it with `for await`. Leaving the loop closes it. */
export class EventWatch implements AsyncIterable<SessionEvent> {
  readonly #connection: Connection;
  readonly #request: ReturnType<typeof requests.watchEvents>; // Its cursor follows what has been received.
  readonly #stop = new AbortController();
  #events: SessionEvent[] = [];
  #cursor: string;
  #open: { channel: Channel; responses: AsyncGenerator<WatchEventsResponse, void> } | undefined;

  private constructor(connection: Connection, options: WatchOptions) {
    connection.closing.throwIfAborted();
    this.#connection = connection;
    this.#request = requests.watchEvents(options);
    this.#cursor = this.#request.cursor;
    connection.closing.addEventListener("abort", this.close);
  }

  /** `Client.watchEvents` calls this. */
  static async open(connection: Connection, options: WatchOptions): Promise<EventWatch> {
    const watch = new EventWatch(connection, options);
    await watch.#connect().catch((error) => {
      watch.close();
      throw error;
    });
    return watch;
  }

  /** Store this once you have handled an event, and pass it to `watchEvents` after a restart. */
  get cursor(): string {
    return this.#events.length > 0 ? this.#cursor : this.#request.cursor;
  }

  /** End the watch, and any loop over it. */
  readonly close = (): void => {
    this.#connection.closing.removeEventListener("abort", this.close);
    this.#stop.abort(this.#connection.closing.reason);
  };

  async *[Symbol.asyncIterator](): AsyncGenerator<SessionEvent, void> {
    try {
      while (!this.#stop.signal.aborted) {
        const event = this.#events.shift();
        if (event) {
          this.#cursor = event.cursor || this.#cursor;
          yield event;
        } else {
          this.#cursor = this.#request.cursor;
          await this.#receive();
        }
      }
    } catch (error) {
      if (!this.#stop.signal.aborted) throw error;
    } finally {
      this.close();
    }
  }

  async #receive(): Promise<void> {
    try {
      if (this.#open) this.#keep(await next(this.#open.responses));
    } catch (error) {
      // A key that was refused gets one more try, in which a token function can replace it.
      if (!(error instanceof UnavailableError || error instanceof AccessError)) throw error;
      this.#stop.signal.throwIfAborted();
      this.#connection.abandon(this.#open?.channel);
      await sleep(Math.max(error.retryAfter ?? 0, LEAST_PAUSE) * 1000, undefined, { signal: this.#stop.signal });
      await this.#connect();
    }
  }

  #connect(): Promise<void> {
    const stop = this.#stop.signal;
    return this.#connection.retrying(async (channel, token) => {
      let seconds = FIRST_ANSWER_SECONDS;
      const limits = { silence: () => seconds, stop };
      const responses = channel.download(SessionService.method.watchEvents, this.#request, token, limits);
      // The present can fill several responses. It is kept only once it is whole, since a retry starts it afresh.
      let response = await next(responses);
      while (!response.cursor) {
        const more = await next(responses);
        response = { ...more, events: response.events.concat(more.events) };
      }
      seconds = MISSED_HEARTBEATS * response.heartbeatSeconds || seconds;
      this.#open = { channel, responses };
      this.#keep(response);
    }, stop);
  }

  #keep({ events, cursor }: WatchEventsResponse): void {
    this.#events = events;
    this.#request.cursor = cursor || this.#request.cursor;
  }
}

async function next(responses: AsyncGenerator<WatchEventsResponse, void>): Promise<WatchEventsResponse> {
  const { done, value } = await responses.next();
  if (done) throw new UnavailableError("the server ended the watch");
  return value;
}
