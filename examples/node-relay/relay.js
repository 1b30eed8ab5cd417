// Plays one real-time session over plain gRPC, through crashes and drains of the server.
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const definition = protoLoader.loadSync("worldloom/v1/session_service.proto", {
  includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
  longs: Number,
  enums: String,
  defaults: true,
  oneofs: true,
});
const { SessionService } = grpc.loadPackageDefinition(definition).worldloom.v1;

const ATTACH_MS = 10_000;
const GIVE_UP_MS = 120_000;
const MISSED_HEARTBEATS = 3;

export function connect(address, { apiKey, tls }) {
  const credentials = tls ? grpc.credentials.createSsl() : grpc.credentials.createInsecure();
  const metadata = new grpc.Metadata();
  if (apiKey) metadata.set("authorization", `Bearer ${apiKey}`);
  // A connection of its own, so that a load balancer can choose another replica.
  return { client: new SessionService(address, credentials, { "grpc.use_local_subchannel_pool": 1 }), metadata };
}

// Emits "video" with each packet, once and in order, and "event" with everything else.
export class Relay extends EventEmitter {
  #attach;
  #call; // while attached
  #sequence = 0;
  #controls;
  #prompts = []; // not yet acknowledged
  #lastProgress = Date.now();

  constructor(name, addresses, access) {
    super();
    this.#attach = { name, role: "ROLE_PLAYER", sendsFrameAcks: true };
    this.addresses = addresses;
    this.access = access;
  }

  hold(keys) {
    this.#controls = { controls: { keys } };
    this.#send(this.#controls);
  }

  prompt(prompt) {
    this.#prompts.push({ prompt });
    this.#send(this.#prompts.at(-1));
  }

  // Call this once a frame has gone on to its viewer. The server skips frames for one who falls behind.
  acknowledge(frame) {
    if (frame % 4 === 0) this.#call?.write({ frameAck: { frame } });
  }

  // Resolves when the world finishes.
  async run() {
    for (let attempt = 0; ; attempt++) {
      const status = await this.#play(this.addresses[attempt % this.addresses.length]);
      if (status.code === grpc.status.OK) return;
      // CANCELLED is our own answer to silence.
      const lost = [grpc.status.UNAVAILABLE, grpc.status.CANCELLED].includes(status.code);
      if (!lost || Date.now() - this.#lastProgress > GIVE_UP_MS) throw new Error(status.details);
      this.emit("event", { reconnecting: status.details });
      await sleep(100 + 200 * Math.random());
    }
  }

  async #play(address) {
    const { client, metadata } = connect(address, this.access);
    const call = client.play(metadata);
    let silence = setTimeout(() => call.cancel(), ATTACH_MS);
    const status = new Promise((resolve) => call.on("status", resolve).on("error", () => {}));
    call.on("data", (response) => {
      this.#lastProgress = Date.now();
      silence.refresh();
      if (response.attached) {
        const { seconds, nanos } = response.attached.heartbeatInterval;
        clearTimeout(silence);
        silence = setTimeout(() => call.cancel(), MISSED_HEARTBEATS * (seconds * 1e3 + nanos / 1e6));
        this.#attached(call, response.attached);
      }
      this.#receive(response);
    });
    call.write({ attach: this.#attach });

    const result = await status;
    if (result.code === grpc.status.OK && !call.readableEnded) await once(call, "end");
    call.removeAllListeners("data"); // After an error, what has not been taken by now is asked for again.
    clearTimeout(silence);
    this.#call = undefined;
    client.close();
    return result;
  }

  #attached(call, { session, inputSequence }) {
    this.#call = call;
    this.#attach.rewindCount = session.rewindCount;
    this.#attach.fromFrame ??= session.frameCount;
    this.#sequence = Math.max(this.#sequence, inputSequence);
    // The server forgets held keys when a stream ends, and a prompt is safe only once it is acknowledged.
    for (const request of this.#prompts) this.#send(request);
    if (this.#controls) this.#send(this.#controls);
  }

  #send(request) {
    if (this.#call) this.#call.write(Object.assign(request, { sequence: ++this.#sequence }));
  }

  #receive(response) {
    const { video, skipped, inputAck, output } = response;
    if (video) {
      this.#attach.fromFrame = video.frame + 1;
      this.emit("video", video);
      return;
    }
    if (skipped) this.#attach.fromFrame = skipped.endFrame;
    if (inputAck) this.#prompts = this.#prompts.filter((request) => request.sequence !== inputAck.sequence);
    // After a GoAway, read on: the server ends the stream with UNAVAILABLE once the chunk in progress is out.
    if (output && output !== "heartbeat") this.emit("event", { [output]: response[output] });
  }
}
