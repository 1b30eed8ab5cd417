import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Perspective, SessionState, TokenScope } from "../../src/index.js";
import { all, count, open, Relay, STEPPED, WORLD } from "./setup.js";

test("steps that are sent ahead give each frame once, through cuts and a slow reader", async (t) => {
  const relay = await Relay.start(t);
  const client = open(t, { server: relay.address });
  const session = await client.createSession({ ...STEPPED, lossless: true });
  const stream = await client.play(session);
  assert.throws(() => stream.sendStep([{}]), /4 actions/);
  assert.throws(() => stream.sendStep({ forward: 2 }), /forward must be/);
  assert.throws(() => stream.hold(["forward"]), /real_time/);
  for (let step = 0; step < 10; step++) stream.sendStep({ yaw: step });
  // Its answer comes after 157 frames that nobody has read.
  await stream.sendEvent("it starts to snow");
  stream.sendStep({ yaw: 10 }, { prompt: "a meadow at night" });
  stream.sendStep({ yaw: 11 });
  relay.cut();
  const packets = await all(stream.packets());
  assert.deepEqual(
    packets.map(({ frame }) => frame),
    count(189),
  );
  assert.ok(packets.slice(1).every(({ action, chunk }) => action?.yaw === Number(chunk)));
  assert.match((await client.getWorldState(session)).prompt, /night.*snow/s);
});

test("a real-time world follows the controls, and its stream ends with its last frame", async (t) => {
  const client = open(t);
  const session = await client.createSession(WORLD);
  const stream = await client.play(session);
  stream.setBitrate(200_000);
  stream.setPerspective("third_person");
  stream.look(20);
  const sequence = stream.hold(["forward"]);
  let walking = false;
  for await (const { inputSequence, action, pose } of stream.packets(400)) {
    const followed = action?.forward === 1 && action.perspective === Perspective.THIRD_PERSON && pose?.yaw !== 0;
    walking = inputSequence >= sequence && followed;
    if (walking) break;
  }
  assert.ok(walking);
  const seconds = Number((await client.getSession(session)).frameCount) / 16 + 2;
  await client.updateSession(session, { maxSeconds: seconds });
  // These frames are acknowledged after the server has ended the stream.
  while ((await client.getSession(session)).state !== SessionState.FINISHED) await sleep(50);
  assert.equal((await all(stream.packets())).at(-1)?.frame, (await client.getSession(session)).frameCount - 1n);
  await assert.rejects(stream.setPrompt("more"), { reason: "SESSION_FINISHED" });
});

test("a replaced player stays replaced, however much it is sending", async (t) => {
  const client = open(t);
  const session = await client.createSession(WORLD);
  const first = await client.play(session);
  const turnForEver = async () => {
    for (;;) await sleep(1, first.look(0.1));
  };
  const replaced = assert.rejects(turnForEver, { name: "StateError", reason: "REPLACED" });
  const second = await client.play(session);
  await replaced;
  await second.setPrompt("fog");
});

test("a token is replaced when it has expired, keeps to its scopes, and is void after an ejection", async (t) => {
  const [relay, backend] = [await Relay.start(t), open(t)];
  const session = await backend.createSession(STEPPED);
  const issue = async (seconds: number) =>
    (await backend.createToken(session, "player", { scopes: ["controls"], seconds })).token;
  const expired = await issue(1);
  const patient = open(t, { apiKey: expired });
  while (await patient.getSession(session).catch(() => undefined)) await sleep(100);

  const source = () => {
    const ask = t.mock.fn(() => issue(600));
    ask.mock.mockImplementationOnce(async () => expired);
    return ask;
  };
  const [forCalls, forStream] = [source(), source()];
  const caller = open(t, { apiKey: forCalls });
  await Promise.all([caller.getSession(session), caller.getSession(session)]);
  const stream = await open(t, { server: relay.address, apiKey: forStream }).play(session);
  assert.deepEqual(stream.scopes, [TokenScope.CONTROLS]);
  await assert.rejects(stream.sendEvent("a dragon"), { name: "AccessError", reason: "FORBIDDEN" });
  await stream.step();
  await backend.eject(session);
  await assert.rejects(stream.step(), { name: "EjectedError" });
  await assert.rejects(caller.play(session), { name: "EjectedError" });
  assert.deepEqual([forCalls.mock.callCount(), forStream.mock.callCount()], [2, 2]);
});

test("a watch starts with the present, and a later one goes on from its cursor", async (t) => {
  const client = open(t);
  const labels = { suite: "cursor" };
  const session = await client.createSession({ ...WORLD, labels });
  const watch = await client.watchEvents({ labels });
  for (const text of ["one", "two", "three"]) await client.sendEvent(session, text);
  const seen = [];
  for await (const { kind } of watch) {
    seen.push(kind.case === "story" ? kind.value.text : kind.case);
    if (seen.length === 2) break;
  }
  for await (const { kind } of await client.watchEvents({ labels, cursor: watch.cursor })) {
    seen.push(kind.case === "story" ? kind.value.text : kind.case);
    if (seen.length === 4) break;
  }
  assert.deepEqual(seen, ["present", "one", "two", "three"]);
  await assert.rejects(client.watchEvents({ cursor: "soon" }), { name: "InvalidRequestError" });
});

test("closing a client ends its streams, watches and calls", async (t) => {
  const client = open(t);
  const session = await client.createSession(WORLD);
  const ends = [all((await client.watch(session)).packets()), all(await client.watchEvents({ labels: { no: "one" } }))];
  const call = client.getSession(session);
  client.close();
  await assert.rejects(call, /the client is closed/);
  assert.deepEqual(await Promise.all(ends), [[], []]);
  await assert.rejects(client.play(session), /the client is closed/);
});
