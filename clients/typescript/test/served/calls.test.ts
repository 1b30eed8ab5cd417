import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createServer } from "node:tls";
import { Author, type Client, Codec, Mode, SessionState, StoryEntryKind, TokenScope } from "../../src/index.js";
import { all, IMAGE, open, Relay, ROUTERS, STEPPED, WORLD } from "./setup.js";

const FOLDER = process.env.TEST_FOLDER ?? "";

test("a session's options reach the server, and it is updated, listed, forked and erased", async (t) => {
  const client = open(t);
  const labels = { user: "ada" };
  const settings = { seed: 7, memoryBudget: 8 };
  const more = { labels, title: "Hers", maxSeconds: 2.5, lossless: true, delivery: { fps: 24 }, settings };
  const session = await client.createSession({ ...STEPPED, ...more });
  assert.deepEqual(
    [session.mode, session.codec, session.settings?.seed, session.delivery?.fps, session.maxDuration?.nanos],
    [Mode.STEPPED, Codec.H264_LOSSLESS, 7n, 24, 5e8],
  );
  const stream = await client.play(session);
  assert.deepEqual([(await stream.step()).length, (await stream.step()).length], [19, 24]);
  stream.close();

  const updated = await client.updateSession(session, { maxSeconds: null });
  assert.deepEqual([updated.title, updated.labels, updated.maxDuration], ["Hers", labels, undefined]);
  assert.equal((await client.pauseSession(session)).state, SessionState.PAUSED);
  assert.notEqual((await client.resumeSession(session)).state, SessionState.PAUSED);
  const fork = await client.forkSession(session, { chunkCount: 1, mode: "real_time" });
  assert.deepEqual([fork.parent, fork.chunkCount, fork.mode, fork.title], [session.name, 1n, Mode.REAL_TIME, "Hers"]);
  const listed = await all(client.listSessions({ labels, order: "last_created" }));
  assert.deepEqual([listed[0]?.name, listed[1]?.name, listed.length], [fork.name, session.name, 2]);

  const pictures = [{}, { frame: 0 }, { frame: "start", maxSide: 32 }] as const;
  const [last, first, start] = await Promise.all(pictures.map((picture) => client.getThumbnail(session, picture)));
  assert.deepEqual([last?.frame, first?.frame, start?.frame, start?.width], [42n, 0n, undefined, 32]);

  assert.equal((await client.erase({ labels })).sessionCount, 2n);
  await assert.rejects(client.getSession(session), { name: "NotFoundError", reason: "SESSION_NOT_FOUND" });
  const usage = await all(client.listUsage({ session, startTime: new Date(0) }));
  assert.equal(
    usage.reduce((sum, record) => sum + record.chunkCount, 0n),
    2n,
  );
  assert.deepEqual(await all(client.listUsage({ labels })), []);
});

test("the backend steers a parked world, and its story is listed", async (t) => {
  const client = open(t);
  const session = await client.createSession(STEPPED);
  await client.setPrompt(session, { scene: "a meadow" });
  await client.describe(session, { environment: "a pond", subjects: [{ name: "Troll", appearance: "green" }] });
  const id = await client.sendEvent(session, "waves", { subject: "Troll", lasting: true });
  await client.endEvent(session, id);
  await client.cut(session, IMAGE);
  await assert.rejects(client.act(session, "Nobody", "bows"), { name: "InvalidRequestError", message: /Nobody/ });
  await assert.rejects(client.sendReference(session, Buffer.from("junk")), { name: "InvalidRequestError" });
  const story = await all(client.listStory(session, { newestFirst: true }));
  assert.deepEqual(
    story.map(({ kind, author }) => [kind, author]),
    [StoryEntryKind.CUT, StoryEntryKind.EVENT_ENDED, StoryEntryKind.EVENT].map((kind) => [kind, Author.BACKEND]),
  );
  await (await client.play(session)).step();
  assert.match((await client.getWorldState(session, 0)).prompt, /a meadow.*Troll/s);
});

test("a listing goes on past its first page", async (t) => {
  const client = open(t);
  const labels = { suite: "pages" };
  const parent = await client.createSession(WORLD);
  for (let made = 0; made < 3; made++) await client.forkSession(parent, { labels });
  // Pages of 500 would need too many sessions, so these are made smaller on their way out.
  const { connection } = client as unknown as { connection: { call(method: unknown, request: object): unknown } };
  const call = connection.call.bind(connection);
  const calls = t.mock.method(connection, "call", (method: unknown, request: object) =>
    call(method, { ...request, pageSize: 2 }),
  );
  const names = new Set((await all(client.listSessions({ labels }))).map(({ name }) => name));
  assert.deepEqual([names.size, calls.mock.callCount()], [3, 2]);
});

test("a call whose answer is lost is repeated, and takes effect once", async (t) => {
  const relay = await Relay.start(t);
  const [client, direct] = [open(t, { server: relay.address }), open(t)];
  const labels = { suite: "lost answers" };
  const lose = <T>(bytes: string, call: () => Promise<T>) => {
    relay.cutsAt = bytes;
    return call();
  };
  const session = await lose("sessions/", () => client.createSession({ ...STEPPED, labels }));
  await lose("the-bell", () => client.sendEvent(session, "a bell rings", { id: "the-bell" }));
  await (await direct.play(session)).step();
  await lose("sessions/", () => client.forkSession(session));
  const path = join(FOLDER, "lost.world");
  await lose("a clear day", () => client.exportSession(session, path));
  const imported = await lose("sessions/", () => client.importSession(path));
  assert.deepEqual([relay.cuts, imported.chunkCount, (await all(direct.listStory(session))).length], [5, 1n, 1]);
  assert.equal((await all(direct.listSessions({ labels }))).length, 3);
  assert.equal((await client.rewindSession(imported, 0)).rewindCount, imported.rewindCount + 1n);
  await client.deleteSession(imported);
  await assert.rejects(client.deleteSession(imported), { name: "NotFoundError" });
});

test("an export is whole or absent, and a bad import is refused", async (t) => {
  const client = open(t);
  const folder = mkdtempSync(join(FOLDER, "exports"));
  const path = join(folder, "world.mp4");
  const session = await client.createSession(STEPPED);
  await (await client.play(session)).step();
  const progress: number[][] = [];
  await client.exportVideo(session, path, { startFrame: 3, onProgress: (...counts) => progress.push(counts) });
  const video = readFileSync(path);
  assert.deepEqual([video.subarray(4, 8).toString(), progress.at(-1)], ["ftyp", [10, 10]]);
  await assert.rejects(client.exportVideo(session, path, { endFrame: 99 }), { reason: "OUT_OF_RANGE" });
  assert.deepEqual([readdirSync(folder), readFileSync(path)], [["world.mp4"], video]);
  await assert.rejects(client.exportSession(session, join(folder, "absent", "a.world")), { code: "ENOENT" });
  writeFileSync(path, Buffer.alloc(2 ** 24, "junk"));
  await assert.rejects(client.importSession(path), { name: "InvalidRequestError" });
});

test("a token is narrowed, and an operator's calls need an operator's key", async (t) => {
  const [client, operator] = [open(t), open(t, { apiKey: process.env.OPERATOR_KEY })];
  const session = await client.createSession(WORLD);
  const { token, scopes } = await client.createToken(session, "player", { scopes: ["controls"], seconds: 60 });
  assert.deepEqual(scopes, [TokenScope.CONTROLS]);
  await assert.rejects(open(t, { apiKey: token }).eject(session), { name: "AccessError", reason: "FORBIDDEN" });
  await assert.rejects(client.workers.list(), { reason: "FORBIDDEN" });

  const { workers } = operator;
  const name = (await workers.list())[0]?.name ?? "";
  assert.deepEqual([(await workers.cordon(name)).cordoned, (await workers.uncordon(name)).cordoned], [true, false]);
  assert.deepEqual([(await workers.drain(name)).draining, (await workers.undrain(name)).draining], [true, false]);
  await workers.setAdmissionStopped(true);
  try {
    assert.equal(await workers.admissionStopped(), true);
    const play = async () => all((await client.play(session)).packets(1));
    await assert.rejects(play, { name: "CapacityError", reason: "ADMISSION_STOPPED", retryAfter: 30 });
  } finally {
    await workers.setAdmissionStopped(false);
  }
});

test("TLS needs the server's authority, and a dead address is passed over", async (t) => {
  const [key, serverCa] = ["server.pem", "ca.pem"].map((name) => readFileSync(join(FOLDER, name)));
  const { address } = await Relay.start(t, (serve) => createServer({ key, cert: key, ALPNProtocols: ["h2"] }, serve));
  const secure = address.replace("127.0.0.1", "localhost");
  const client = open(t, { server: [ROUTERS[0] ?? "", secure], serverCa });
  assert.equal((await client.listModels())[0]?.name, "models/pocket");
  assert.match(await client.serverVersion(), /^\d+\.\d+/);
  const trusting = open(t, { server: secure, tls: true, reconnectSeconds: 0 });
  await assert.rejects(trusting.listModels(), { name: "UnavailableError", message: /no answer from localhost.*TLS/ });
});

test("a wrong argument is refused by name, and never widens a call", async (t) => {
  const client = open(t);
  const { name } = await client.createSession(WORLD);
  // Plain JavaScript can pass anything.
  const untyped = client as unknown as Record<keyof Client, (...values: unknown[]) => Promise<unknown>>;
  const calls: [keyof Client, unknown[], RegExp][] = [
    ["createToken", [name, "player", { scopes: [] }], /at least one/],
    ["createToken", [name, "player", { scope: ["controls"] }], /no option called scope/],
    ["createToken", [name, "player", ["controls"]], /no option/],
    ["createToken", [name, "player", { scopes: ["control"] }], /one of controls, prompts/],
    ["erase", [{ labels: { user: undefined } }], /the label user must be a string/],
    ["watchEvents", [{ labels: new Map([["user", "ada"]]) }], /plain object/],
    ["createSession", [{ ...WORLD, image: "day.png" }], /image must be the bytes/],
    ["createSession", [{ ...WORLD, settings: { steps: 1.5 } }], /steps/],
    ["createSession", [{ ...WORLD, settings: { memory_budget: 8 } }], /memoryBudget/],
    ["updateSession", [name, { maxSeconds: Number.NaN }], /maxSeconds/],
    ["play", [undefined], /a Session or its name/],
  ];
  for (const [method, values, message] of calls) {
    await assert.rejects(untyped[method](...values), { name: "InvalidRequestError", message });
  }
  assert.throws(() => open(t, { server: "http://127.0.0.1:50051" }), /is a URL/);
  await assert.rejects(open(t, { apiKey: "se\ncret" }).listModels(), (error) => !/cret/.test(String(error)));
});
