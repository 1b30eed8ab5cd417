// The page of one world: #world=ID to play it, and with &watch=TOKEN to watch.

import { Perspective, type Status, type WorldloomPlayer } from "../../src/browser/index.js";
import { holdWithButton } from "../../src/browser/input/pointer.js";
import type { Button } from "../../src/gen/worldloom/v1/model_pb.js";
import { Role } from "../../src/gen/worldloom/v1/session_pb.js";
import { $, element, isPressed, openDialog, setPressed, showControlsOf, store, stored } from "../dom.js";
import { call } from "../site.js";
import { ownWords, titleOf } from "../words.js";
import { Composer } from "./composer.js";
import { showFigures } from "./figures.js";
import { showPoster } from "./poster.js";
import { offerDownload, offerLink } from "./sharing.js";
import { listenForShortcuts } from "./shortcuts.js";
import { Story } from "./story.js";
import { offerTimeline } from "./timeline.js";

/** `key` is stored while the button differs from how the page comes. */
function toggle(button: HTMLElement, key: string, apply: (on: boolean) => void): void {
  const usual = isPressed(button);
  const set = (on: boolean) => {
    setPressed(button, on);
    store(key, on === usual ? null : "true");
    apply(on);
  };
  button.onclick = () => set(!isPressed(button));
  set(Boolean(stored(key)) !== usual);
}

function reword({ state, error }: Status, spectator: boolean): Partial<Status> | undefined {
  if (state !== "stopped") return undefined;
  const leave = { label: "All worlds", run: () => location.assign("/") };
  switch (error?.reason) {
    case "INVALID_ARGUMENT":
      return { title: "This world cannot be opened", text: "The link is incomplete. Copy it again.", action: leave };
    case "UNAUTHENTICATED":
      if (!spectator) break;
      return { text: "This link is no longer valid, or is incomplete. Ask the player for a new one.", action: leave };
    case "EJECTED":
      return { action: leave };
    case "MODERATION_REFUSED":
      if (spectator) break;
      return { action: { label: "Go back to before it", run: () => $("history").click() } };
  }
  const text = ownWords(error);
  return { ...(text && { text }), ...(error?.reason === "SESSION_NOT_FOUND" && { action: leave }) };
}

function setUpViewing(player: WorldloomPlayer): void {
  player.reword = (status) => reword(status, player.spectator);
  player.addEventListener("status", ({ detail: { state, label } }) => {
    $("state").textContent = label;
    $("state").className = state === "playing" ? "live" : state === "stopped" ? "bad" : "";
    document.title = `${state === "playing" ? $("title").textContent : label} · worldloom`;
  });
  player.addEventListener("attached", ({ detail }) => {
    $("title").textContent = titleOf(detail);
    $("mute").hidden = !player.hasSound;
  });
  toggle($("mute"), "muted", (on) => player.toggleAttribute("muted", on));
  toggle($("measure"), "measured", (on) => $("meter").toggleAttribute("hidden", !on));
  showFigures(player);
  $("fill").hidden = !document.fullscreenEnabled;
  $("fill").onclick = () =>
    document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
}

/** The element gives a model's own button its key and a place on the pad. This adds a hint that the mouse can hold. */
function addButton(player: WorldloomPlayer, { name, label, key }: Button): void {
  const keycap = () => (key ? element("kbd", {}, key.replace(/^(Key|Digit)/, "")) : "");
  const hint = element("button", {}, keycap(), ` ${label}`);
  holdWithButton(hint, player.controls, name);
  $("story-hint").before(hint);
  if (key) $("story-keys").before(element("dt", {}, keycap()), element("dd", {}, label));
}

function setUpPlaying(player: WorldloomPlayer, story: Story): void {
  const composer = new Composer(player, story);
  const [view, pause] = [$("view"), $("pause")];
  $("hints").after(player.pad);
  toggle($("instant"), "look-waits", (on) => {
    player.instantLook = on;
  });
  player.addEventListener("model", ({ detail: model }) => {
    showControlsOf(model);
    for (const button of model.capabilities?.buttons ?? []) addButton(player, button);
  });
  player.addEventListener("chunk", ({ detail }) =>
    setPressed(view, detail.actions.at(-1)?.perspective === Perspective.THIRD_PERSON),
  );
  view.onclick = () => {
    setPressed(view, !isPressed(view));
    player.controls.perspective = isPressed(view) ? Perspective.THIRD_PERSON : Perspective.FIRST_PERSON;
  };
  pause.onclick = () => {
    setPressed(pause, !isPressed(pause));
    if (isPressed(pause)) player.pause();
    else player.resume();
  };
  player.reword = (status) =>
    status.state === "paused" && isPressed(pause)
      ? { action: { label: "Go on", run: () => pause.click() } }
      : reword(status, false);
  $("help").onclick = () => openDialog("keys");
  const click = (id: string) => () => $(id).hidden || $(id).click();
  listenForShortcuts({
    Enter: () => composer.focus(),
    T: (released) => composer.listen(released),
    V: click("view"),
    P: click("pause"),
    M: click("mute"),
    R: click("history"),
    I: click("measure"),
    L: click("instant"),
  });
  showPoster(player);
  offerTimeline(player, story);
  offerLink(player);
  offerDownload(player);
}

export function showWorld(): void {
  const wish = new URLSearchParams(location.hash.slice(1));
  const name = `sessions/${wish.get("world") ?? ""}`;
  const invitation = wish.get("watch");
  const player = $("stage", "worldloom-player");
  addEventListener("hashchange", () => location.reload());
  player.session = name;
  player.spectator = invitation !== null;
  player.getToken = async () => invitation ?? (await call("createSessionToken", { name, role: Role.PLAYER })).token;
  document.body.classList.toggle("spectator", player.spectator);
  const story = new Story(player);
  setUpViewing(player);
  if (!player.spectator) setUpPlaying(player, story);
}
