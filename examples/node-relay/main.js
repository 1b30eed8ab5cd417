// Inputs come from stdin and events go to stderr, as JSON lines. H.264 goes to stdout.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs, promisify } from "node:util";

import { connect, Relay } from "./relay.js";

const log = (event) => console.error(JSON.stringify(event));

async function createSession(address, access, image, scene) {
  const { client, metadata } = connect(address, access);
  const session = { image: readFileSync(image), prompt: { structured: { scene } } };
  const created = promisify(client.createSession.bind(client))({ session, requestId: randomUUID() }, metadata);
  return (await created.finally(() => client.close())).name;
}

function steer(relay, line) {
  try {
    const { keys, prompt } = JSON.parse(line);
    if (keys) relay.hold(keys);
    if (prompt) relay.prompt(typeof prompt === "string" ? { text: prompt } : { structured: prompt });
  } catch (error) {
    log({ ignored: error.message });
  }
}

async function main() {
  const { values } = parseArgs({
    options: {
      server: { type: "string", default: "localhost:50051" },
      tls: { type: "boolean" },
      session: { type: "string" },
      image: { type: "string" },
      scene: { type: "string" },
    },
  });
  if (!values.session && !(values.image && values.scene)) throw new Error("give --session, or --image and --scene");
  const addresses = values.server.split(",");
  const access = { apiKey: process.env.WORLDLOOM_API_KEY, tls: values.tls };
  const name = values.session ?? (await createSession(addresses[0], access, values.image, values.scene));

  const relay = new Relay(name, addresses, access);
  relay.on("event", log);
  relay.on("video", ({ data, frame }) => process.stdout.write(data, () => relay.acknowledge(frame)));
  process.stdout.on("error", () => process.exit()); // The viewer has gone.
  const lines = createInterface({ input: process.stdin }).on("line", (line) => steer(relay, line));
  await relay.run().finally(() => {
    lines.close();
    process.stdin.destroy();
  });
}

main().catch((error) => {
  log({ error: error.message });
  process.exitCode = 1;
});
