import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { Credential } from "../src/credential.js";
import { apiError, UnavailableError } from "../src/errors.js";
import { type PlayRequest, PlayResponseSchema } from "../src/gen/worldloom/v1/play_pb.js";
import { Role } from "../src/gen/worldloom/v1/session_pb.js";
import { Link, type LinkOptions, type TransportEvents } from "../src/play/link.js";

const EVENT = { case: "story", value: { kind: { case: "event", value: { text: "rain" } } } } as const;

class Wire {
  readonly sent: PlayRequest["input"][] = [];
  closed = false;

  constructor(
    readonly token: string,
    readonly events: TransportEvents,
  ) {}

  send(request: PlayRequest): void {
    this.sent.push(request.input);
  }

  close(): void {
    this.closed = true;
  }

  reply(output: MessageInitShape<typeof PlayResponseSchema>["output"]): void {
    this.events.message(create(PlayResponseSchema, { output }));
  }

  attach(): void {
    this.reply({ case: "attached", value: { session: { rewindCount: 2n }, heartbeatInterval: { seconds: 5n } } });
  }

  refuse(reason: string, retryAfter?: number): void {
    this.events.end(apiError("refused", { reason, retryAfter }));
  }
}

/** Open a link on a clock that only `wait` moves. */
async function open(t: TestContext, options: Partial<LinkOptions> = {}) {
  let now = 0;
  let tokens = 0;
  t.mock.timers.enable({ apis: ["setTimeout"] });
  t.mock.method(performance, "now", () => now);
  const wires: Wire[] = [];
  const ends: unknown[] = [];
  const wire = () => wires.at(-1) as Wire;
  const link = new Link({
    name: "sessions/a",
    role: Role.PLAYER,
    credential: new Credential(() => `token ${++tokens}`),
    patience: { seconds: 60, addressCount: 1 },
    dial: (token, events) => {
      wires.push(new Wire(token, events));
      return wire();
    },
    onOutput: () => {},
    onEnd: (error) => ends.push(error),
    ...options,
  });
  async function wait(seconds: number) {
    for (const end = now + seconds * 1000; now < end; await settle()) {
      now += 100;
      t.mock.timers.tick(100);
    }
  }
  await settle();
  return { link, wires, wire, ends, wait };
}

test("three missed heartbeats bring a new connection, which resumes and asks again", async (t) => {
  const { link, wires, wire, wait } = await open(t);
  const first = wire();
  first.attach();
  first.reply({ case: "video", value: { frame: 0n } });
  const answer = link.ask(EVENT);
  await wait(14);
  assert.equal(wires.length, 1);
  await wait(2);
  assert.ok(first.closed);
  first.refuse("REPLACED"); // The old stream hears of the new one, and that must not end it.
  wire().attach();
  const [attach, again] = wire().sent;
  assert.equal(attach?.case, "attach");
  assert.deepEqual([attach.value.fromFrame, attach.value.rewindCount, again], [1n, 2n, first.sent[1]]);
  wire().reply({ case: "inputAck", value: { sequence: 1n } });
  assert.equal(await answer, 1n);
});

test("silence does not count while the reader has paused", async (t) => {
  const { link, wires, wire, wait } = await open(t);
  wire().attach();
  link.setPaused(true);
  await wait(30);
  assert.equal(wires.length, 1);
  link.setPaused(false);
  await wait(16);
  assert.equal(wires.length, 2);
});

test("a retry waits for as long as the server asks", async (t) => {
  const { wires, wire, wait } = await open(t);
  wire().refuse("NO_WORKERS", 3);
  await wait(2.9);
  assert.equal(wires.length, 1);
  await wait(1.2);
  assert.equal(wires.length, 2);
});

test("a long outage ends the stream, and rejects what is unanswered", async (t) => {
  const { link, wire, ends, wait } = await open(t);
  wire().attach();
  const rejected = assert.rejects(link.ask(EVENT), UnavailableError);
  await wait(100);
  await rejected;
  assert.equal(ends.length, 1);
  assert.throws(() => link.steer({ yaw: 1 }), UnavailableError);
});

test("a refused token is replaced once for each attach", async (t) => {
  const { wires, wire, ends, wait } = await open(t);
  for (const attaches of [false, true, false]) {
    if (attaches) wire().attach();
    wire().refuse("UNAUTHENTICATED");
    await wait(1);
  }
  assert.deepEqual(
    wires.map(({ token }) => token),
    ["token 1", "token 2", "token 3"],
  );
  assert.match(String(ends), /^AccessError/);
});

for (const [reason, name] of Object.entries({ EJECTED: "EjectedError", REPLACED: "StateError" })) {
  test(`${reason} is final`, async (t) => {
    const { wires, wire, ends, wait } = await open(t);
    wire().attach();
    wire().refuse(reason);
    await wait(30);
    assert.deepEqual([wires.length, String(ends)], [1, `${name}: refused`]);
  });
}

test("a full fleet refuses a new player, but one that was in play waits for room", async (t) => {
  const fresh = await open(t);
  fresh.wire().refuse("FLEET_FULL", 1);
  assert.match(String(fresh.ends), /^CapacityError/);
  t.mock.timers.reset();
  const { wires, wire, ends, wait } = await open(t);
  wire().attach();
  for (const reason of ["LEASE_LOST", "FLEET_FULL"]) {
    wire().refuse(reason, 1);
    await wait(2);
  }
  assert.deepEqual([wires.length, ends], [3, []]);
});

test("a refused input rejects with its class, and the stream goes on", async (t) => {
  const { link, wire, ends } = await open(t);
  wire().attach();
  const answer = link.ask(EVENT);
  wire().reply({ case: "inputRefused", value: { sequence: 1n, reason: "MODERATION_REFUSED", message: "no" } });
  await assert.rejects(answer, { name: "ModerationError", message: "no" });
  assert.deepEqual([link.attached, ends], [true, []]);
});
