/** These tests need servers, which pytest starts and names in the environment. */

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import type { TestContext } from "node:test";
import { Client, type ClientOptions, type CreateOptions } from "../../src/index.js";

export const ROUTERS = (process.env.WORLDLOOM_SERVER ?? "").split(",");
export const IMAGE = readFileSync(new URL("../../../../examples/day.png", import.meta.url));
export const WORLD: CreateOptions = { image: IMAGE, prompt: "a clear day", sound: false };
export const STEPPED: CreateOptions = { ...WORLD, mode: "stepped" };

export function open(t: TestContext, options: ClientOptions = {}): Client {
  const client = new Client(options);
  t.after(() => client.close());
  return client;
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

export function count(length: number, first = 0): bigint[] {
  return Array.from({ length }, (_, index) => BigInt(first + index));
}

/** A proxy in front of the first router, which fails as networks do. */
export class Relay {
  address = "";
  /** Cut the connection in place of passing on the next reply that holds these bytes. */
  cutsAt: string | undefined;
  cuts = 0;
  /** Pass nothing on, as when a router's machine has lost power. */
  silent = false;
  readonly #sockets = new Set<Socket>();

  static async start(t: TestContext, listen: (serve: (socket: Socket) => void) => Server = createServer) {
    const relay = new Relay();
    const server = listen((socket) => relay.#serve(socket)).listen(0, "127.0.0.1");
    await once(server, "listening");
    relay.address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    t.after(() => {
      server.close();
      relay.cut();
    });
    return relay;
  }

  cut(): void {
    this.cuts++;
    for (const socket of this.#sockets) socket.destroy();
  }

  #serve(client: Socket): void {
    const router = connect(Number(ROUTERS[0]?.split(":")[1]), "127.0.0.1");
    for (const socket of [client, router]) {
      this.#sockets.add(socket);
      socket.on("error", () => {}).on("close", () => [client, router].map((end) => end.destroy()));
    }
    client.on("data", (data) => this.silent || router.write(data));
    router.on("data", (data) => {
      if (this.silent) return;
      if (!(this.cutsAt && data.includes(this.cutsAt))) return void client.write(data);
      this.cutsAt = undefined;
      this.cut();
    });
  }
}
