import assert from "node:assert/strict";
import { test } from "node:test";
import { all, count, open, Relay, ROUTERS, STEPPED } from "./setup.js";

test("a stream, a watch, a call and a new client each give up on a silent address", async (t) => {
  const relay = await Relay.start(t);
  const client = () => open(t, { server: [relay.address, ...ROUTERS] });
  const caller = client();
  const session = await caller.createSession(STEPPED);
  const [stream, watch] = [await client().play(session), await client().watchEvents({ session })];
  const first = await stream.step();
  relay.silent = true;
  const heard = async () => {
    for await (const { kind } of watch) if (kind.case === "story") return kind.value.text;
  };
  const [second, text] = await Promise.all([
    stream.step(),
    heard(),
    caller.sendEvent(session, "a bell rings"),
    client().getSession(session),
  ]);
  assert.deepEqual(
    [...first, ...second].map(({ frame }) => frame),
    count(29),
  );
  assert.deepEqual([text, (await all(open(t).listStory(session))).length], ["a bell rings", 1]);
});
