/** The router has moderation, and fake models: a character repeats what it is told. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { ModerationError, StoryEntryKind } from "../../src/index.js";
import { all, IMAGE, open, STEPPED } from "./setup.js";

const description = { environment: "a bridge", subjects: [{ name: "Troll", persona: "wants a gift" }] };

test("the backend and the player each make every change to a story", async (t) => {
  const client = open(t);
  const world = await client.createSession(STEPPED);
  const stream = await client.play(world);
  await stream.describe(description);
  assert.equal((await stream.reaction(await stream.act("Troll", "bows"))).line, "you said bows");
  assert.equal(await stream.sendReference(IMAGE, { subject: "Troll" }), "a red hat");
  await stream.endEvent(await stream.sendEvent("it rains", { lasting: true }));
  await stream.cut(IMAGE);
  await stream.step({ forward: 1 });
  stream.requestKeyFrame();
  assert.equal(await client.sendReference(world, IMAGE), "a snowy field");
  assert.equal((await stream.step({ forward: 1 }))[0]?.keyFrame, true);

  const events = await client.watchEvents({ session: world });
  const turn = await client.say(world, "Troll", "hello");
  for await (const { kind } of events) {
    if (kind.case === "story" && kind.value.answers === turn && kind.value.kind === StoryEntryKind.EVENT) break;
  }
  assert.deepEqual(
    (await all(client.listStory(world))).map(({ kind }) => StoryEntryKind[kind]).join(" "),
    "DEED ANSWER EVENT EVENT EVENT_ENDED CUT LINE ANSWER EVENT",
  );
});

test("moderation's refusal is a typed error, and the stream goes on", async (t) => {
  const client = open(t);
  const world = await client.createSession(STEPPED);
  await assert.rejects(client.sendEvent(world, "gore"), { name: "ModerationError", categories: ["violence"] });
  const stream = await client.play(world);
  await assert.rejects(stream.sendEvent("gore"), ModerationError);
  assert.equal((await stream.step({ forward: 1 })).length, 13);
});
