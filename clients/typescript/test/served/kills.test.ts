import assert from "node:assert/strict";
import { test } from "node:test";
import { all, count, open, WORLD } from "./setup.js";

test("a stream and a watch outlive a killed router and a drained one, and miss nothing", async (t) => {
  const [killed, drained] = (process.env.ROUTER_PIDS ?? "").split(",").map(Number);
  assert.ok(killed && drained);
  const client = open(t);
  const session = await client.createSession(WORLD);
  const watch = await client.watchEvents({ session });
  const events: string[] = [];
  const stream = await client.play(session, { onEvent: (event) => events.push(event.case) });
  const attaches = () => events.filter((kind) => kind === "attached").length;
  const told: string[] = [];
  const tell = async (text: string) => {
    told.push(text);
    await client.sendEvent(session, text);
  };
  const packets = await all(stream.packets(5));
  const readUntil = async (condition: () => boolean) => {
    while (!condition()) packets.push(...(await all(stream.packets(1))));
  };

  stream.hold(["forward"]);
  await Promise.all([stream.setPrompt("a valley at night"), tell("before the kill")]);
  const unanswered = stream.sendEvent("sent at the kill");
  process.kill(killed, "SIGKILL");
  await Promise.all([unanswered, tell("after the kill")]);
  await readUntil(() => attaches() === 2);
  process.kill(drained, "SIGTERM");
  await readUntil(() => attaches() === 3);
  await Promise.all([stream.setPrompt("heavy snow"), tell("after the drain")]);
  const { chunkCount } = await client.getSession(session);
  await readUntil(() => (packets.at(-1)?.chunk ?? 0n) > chunkCount);
  stream.close();

  assert.deepEqual(
    packets.map(({ frame }) => frame),
    count(packets.length),
  );
  assert.equal(packets.at(-1)?.action?.forward, 1, "the key is held again");
  assert.equal(events.filter((kind) => kind === "goAway").length, 1);
  const story = (await all(client.listStory(session))).map(({ text }) => text);
  assert.deepEqual(story.toSorted(), [...told, "sent at the kill"].sort());

  await client.deleteSession(session);
  const [live, stored] = [watch, await client.watchEvents({ cursor: "0" })].map(async (events) => {
    const cursors = [];
    for await (const event of events) {
      if (event.session !== session.name || event.kind.case === "present" || event.kind.case === "created") continue;
      cursors.push(event.cursor);
      if (event.kind.case === "deleted") break;
    }
    return cursors;
  });
  assert.deepEqual(await live, await stored);
});
