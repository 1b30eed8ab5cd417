/** Starts the game, prints its news, and takes the game master's commands from the terminal. */

import { once } from "node:events";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { Client, type SessionEvent, SessionState } from "worldloom";
import { Game } from "./game.js";
import { site } from "./site.js";

const COMMANDS = "Commands: event USER TEXT, ban USER, erase USER";

const { values: flags } = parseArgs({
  options: {
    port: { type: "string", default: "3000" },
    gateway: { type: "string", default: "http://127.0.0.1:8642" },
    "free-seconds": { type: "string", default: "30" },
  },
});

// The client reads WORLDLOOM_SERVER and WORLDLOOM_API_KEY.
const game = new Game(new Client(), Number(flags["free-seconds"]));
const events = await game.watch();
await once(site(game, new URL(flags.gateway).origin).listen(Number(flags.port), "127.0.0.1"), "listening");
console.log(`Play at http://127.0.0.1:${flags.port}\n${COMMANDS}`);

createInterface({ input: process.stdin }).on("line", (line) => obey(line).catch((error) => console.log(error.message)));

for await (const event of events) {
  const words = news(event);
  // The events of an erased user have lost their labels.
  if (words) console.log(`${event.labels.user ?? "someone"} ${words}`);
}

async function obey(line: string): Promise<void> {
  const [command, user, ...words] = line.trim().split(/\s+/);
  if (user && command === "event") await game.happen(user, words.join(" "));
  else if (user && command === "ban") await game.ban(user);
  else if (user && command === "erase") await game.erase(user);
  else return console.log(COMMANDS);
  console.log(`done: ${command} ${user}`);
}

function news({ kind }: SessionEvent): string | undefined {
  if (kind.case === "created") return "has a new world";
  if (kind.case === "playerJoined") return "joined";
  if (kind.case === "playerLeft") return `left (${kind.value.reason})`;
  if (kind.case === "story") return `sees: ${kind.value.text}`;
  if (kind.case === "state" && kind.value.state === SessionState.FINISHED) return "is out of time";
  return undefined;
}
