import assert from "node:assert/strict";
import { test } from "node:test";
import { create } from "@bufbuild/protobuf";
import { AttachedSchema, Key, type PlayRequest } from "../src/gen/worldloom/v1/play_pb.js";
import { Role } from "../src/gen/worldloom/v1/session_pb.js";
import { INPUTS_IN_FLIGHT, Ledger } from "../src/play/ledger.js";
import { seeded } from "./seeded.js";

const FIRST_CHUNK = 3n;
const FIRST_FRAME = 45n;

/** A server behind a wire that loses whatever is on it when it is cut. */
class World {
  readonly ledger = new Ledger({ name: "sessions/a", role: Role.PLAYER });
  toServer: PlayRequest[] = [];
  toClient: ({ answer: bigint } | { frame: bigint })[] = [];
  readonly stories = new Map<string, string>();
  readonly unanswered = new Set<bigint>();
  readonly frames: bigint[] = [];
  chunk = FIRST_CHUNK;
  made = FIRST_FRAME;
  keys: Key[] = [];
  bitrate = 0n;
  yaw = 0;
  #next = 0n;
  #sequence = 0n;

  connect(): void {
    const { input } = this.ledger.attach();
    assert.equal(input.case, "attach");
    this.#next = input.value.fromFrame ?? this.made;
    [this.toServer, this.toClient, this.keys, this.bitrate, this.#sequence] = [[], [], [], 0n, 0n];
    const session = { chunkCount: this.chunk, frameCount: this.made };
    this.ledger.attached(create(AttachedSchema, { session, inputSequence: 7n }));
  }

  write(): boolean {
    const request = this.ledger.nextRequest();
    if (request) this.toServer.push(request);
    const owed = this.toServer.filter(({ sequence }) => this.unanswered.has(sequence));
    assert.ok(owed.length + this.toClient.filter((reply) => "answer" in reply).length <= INPUTS_IN_FLIGHT);
    return Boolean(request);
  }

  serve(): boolean {
    if (this.#next < this.made) return Boolean(this.toClient.push({ frame: this.#next++ }));
    const request = this.toServer.shift();
    if (!request) return false;
    const { input, sequence } = request;
    assert.ok(sequence > this.#sequence && sequence > 7n, "sequences rise");
    this.#sequence = sequence;
    if (input.case === "controls") [this.keys, this.yaw] = [input.value.keys, this.yaw + input.value.yawDelta];
    if (input.case === "bitrate") this.bitrate = input.value.bitsPerSecond;
    if (input.case === "story") this.stories.set(input.value.requestId, String(input.value.kind.value));
    if (input.case === "step") {
      assert.ok(input.value.chunk <= this.chunk, "no step skips a chunk");
      if (input.value.chunk === this.chunk) [this.chunk, this.made] = [this.chunk + 1n, this.made + 2n];
    }
    if (input.case === "step" || input.case === "story") this.toClient.push({ answer: sequence });
    return true;
  }

  read(): boolean {
    const reply = this.toClient.shift();
    if (reply && "answer" in reply) {
      assert.ok(this.unanswered.delete(reply.answer), "an answered input is not sent again");
      this.ledger.answered(reply.answer);
    } else if (reply) {
      this.ledger.received(reply.frame);
      this.frames.push(reply.frame);
    }
    return Boolean(reply);
  }
}

test("through any cuts, each input and frame counts once and in order, and no turn is repeated", () => {
  for (let seed = 0; seed < 200; seed++) {
    const pick = seeded(seed);
    const world = new World();
    const { ledger } = world;
    const wanted = { stories: [] as string[], chunk: FIRST_CHUNK, keys: [] as Key[], bitrate: 0n };
    let turned = 0;
    const cuts = seed % 4 > 0;
    const moves = [
      () => {
        wanted.chunk++;
        world.unanswered.add(ledger.add({ case: "step", value: {} }));
      },
      () => {
        const value = `event ${wanted.stories.length}`;
        wanted.stories.push(value);
        world.unanswered.add(ledger.add({ case: "story", value: { kind: { case: "endEvent", value } } }));
      },
      () => {
        wanted.keys = [Key.FORWARD, Key.LEFT].filter(() => pick(2));
        ledger.addControls({ keys: wanted.keys });
      },
      () => {
        const yaw = pick(300);
        turned += yaw;
        ledger.addControls({ yaw });
      },
      () => {
        wanted.bitrate = BigInt(10_000 + pick(1000));
        ledger.add({ case: "bitrate", value: { bitsPerSecond: wanted.bitrate } });
      },
      () => cuts && pick(3) === 0 && world.connect(),
      ...Array(4).fill(() => world.write()),
      ...Array(4).fill(() => world.serve()),
      ...Array(1 + (seed % 3)).fill(() => world.read()),
    ];
    world.connect();
    for (let count = 0; count < 300; count++) moves[pick(moves.length)]();
    while (world.write() || world.serve() || world.read());

    const { chunk, keys, bitrate } = world;
    assert.deepEqual({ stories: [...world.stories.values()], chunk, keys, bitrate }, wanted, `seed ${seed}`);
    const frames = Array.from({ length: Number(world.made - FIRST_FRAME) }, (_, index) => FIRST_FRAME + BigInt(index));
    assert.deepEqual([world.frames, world.unanswered.size], [frames, 0], `seed ${seed}`);
    assert.ok(cuts ? world.yaw <= turned : world.yaw === turned, `seed ${seed}`);
  }
});

test("a frame out of turn is an error, unless the server said that it skipped", () => {
  const world = new World();
  world.connect();
  world.ledger.received(45n);
  assert.throws(() => world.ledger.received(47n), /frame 47 where frame 46 was due/);
  world.ledger.skippedTo(61n);
  world.ledger.received(61n);
});

test("a wrong input is refused before it is queued", () => {
  const world = new World();
  world.connect();
  const refusal = { name: "InvalidRequestError" };
  assert.throws(() => world.ledger.add({ case: "step", value: { actions: [{ forward: 0.5 }] } }), refusal);
  assert.throws(() => world.ledger.addControls({ yaw: Number.NaN }), refusal);
  assert.deepEqual([world.ledger.nextRequest(), world.ledger.nextChunk], [undefined, FIRST_CHUNK]);
});

test("a suspension that was never sent does not reach the next connection", () => {
  const world = new World();
  world.connect();
  world.ledger.add({ case: "suspend", value: { suspended: true } });
  world.connect();
  assert.equal(world.ledger.nextRequest(), undefined);
});
