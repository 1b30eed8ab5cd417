/** The game's page. Video and controls go between the element and the gateway, and the buttons call the game. */

import type { WorldloomPlayer } from "worldloom/browser";

const player = document.querySelector("worldloom-player") as WorldloomPlayer;
const element = (id: string) => document.getElementById(id) as HTMLElement;

async function call(path: string): Promise<Record<string, string>> {
  const response = await fetch(path, { method: "POST" });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

function show(message: string, ...buttons: string[]): void {
  element("message").textContent = message;
  for (const id of ["play", "bell", "leave", "time"]) element(id).hidden = !buttons.includes(id);
}

function report(error: Error): void {
  element("message").textContent = error.message;
}

function onClick(id: string, action: () => Promise<unknown>): void {
  element(id).addEventListener("click", () => action().then(() => player.focus(), report));
}

async function enter(): Promise<void> {
  const { user, gateway, session } = await call("/enter");
  element("user").textContent = `You are ${user}`;
  // The gateway serves the element. With a bundler, import "worldloom/browser" instead.
  await import(`${gateway}/worldloom-player.js`);
  player.getToken = async () => (await call("/token")).token;
  Object.assign(player, { gateway, session });
  player.focus();
}

player.addEventListener("attached", () => show("Walk with W, A, S and D, and look with the arrows.", "bell", "leave"));
player.addEventListener("ended", ({ detail: { error } }) => {
  if (!error || error.reason === "SESSION_FINISHED") show("Your time is up. Your world will wait for you.", "time");
  else if (error.reason === "EJECTED") show("The game master has removed you.");
  else show(error.message, "play");
});

onClick("play", async () => player.start());
onClick("bell", () => call("/bell"));
onClick("time", () => call("/time").then(() => player.start()));
onClick("leave", async () => {
  player.stop();
  show("Your world will wait for you.", "play");
});
enter().catch(report);
