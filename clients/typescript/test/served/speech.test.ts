import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { open, STEPPED } from "./setup.js";

const WAV_HEADER_BYTES = 44;

test("the player is heard, live and recorded, and a character answers", async (t) => {
  const client = open(t);
  const wav = readFileSync(process.env.SPOKEN_WAV ?? "");
  const description = { environment: "a meadow", subjects: [{ name: "Keeper", persona: "You are kind." }] };
  const stream = await client.play(await client.createSession({ ...STEPPED, description }));
  stream.sendSpeech(wav.subarray(WAV_HEADER_BYTES), { sampleRate: wav.readUInt32LE(24), lasting: true });
  for (const heard of [await stream.endSpeech(), await stream.sendRecording(wav, { lasting: true })]) {
    assert.equal(heard[0]?.lasting, true);
    assert.match(heard[0]?.text ?? "", /snow/i);
  }
  stream.sendSpeech(wav.subarray(WAV_HEADER_BYTES), { sampleRate: wav.readUInt32LE(24), deed: true });
  await assert.rejects(stream.endSpeech(), /a deed needs a subject/);
  await assert.rejects(stream.sendRecording(wav, { subject: "Keeper", lasting: true }), /only an event can be lasting/);
  assert.equal((await stream.reaction(await stream.say("Keeper", "Hello"))).subject, "Keeper");
  await assert.rejects(stream.reaction(99n, 0.01), { reason: "DIRECTOR_SLOW" });
});
