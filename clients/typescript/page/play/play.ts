// The page of one world: #world=ID to play it, and with &watch=TOKEN to watch.

import type { WorldloomPlayer } from "../../src/browser/index.js";
import { holdWithButton } from "../../src/browser/input/pointer.js";
import type { Button } from "../../src/gen/worldloom/v1/model_pb.js";
import { Role } from "../../src/gen/worldloom/v1/session_pb.js";
import { $, element, openDialog, showControlsOf } from "../dom.js";
import { call, setUp } from "../site.js";
import { titleOf } from "../words.js";
import { lockWhenOver, offerMenu, offerPause, offerViews, toggle } from "./buttons.js";
import { Composer } from "./composer.js";
import { showFigures } from "./figures.js";
import { showPoster } from "./poster.js";
import { reword } from "./reword.js";
import { offerDownload, offerLink } from "./sharing.js";
import { listenForShortcuts } from "./shortcuts.js";
import { Story } from "./story.js";
import { offerTimeline } from "./timeline.js";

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
  offerMenu();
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
  $("hints").after(player.pad);
  toggle($("instant"), "look-waits", (on) => {
    player.instantLook = on;
  });
  player.addEventListener("model", ({ detail: model }) => {
    showControlsOf(model);
    for (const button of model.capabilities?.buttons ?? []) addButton(player, button);
  });
  offerViews(player);
  offerPause(player);
  lockWhenOver(player);
  $("help").onclick = () => openDialog("keys");
  const click = (id: string) => () => $(id).hidden || $(id).inert || $(id).click();
  listenForShortcuts({
    Enter: () => composer.focus(),
    T: (released) => $("composer").inert || composer.listen(released),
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
  $("home").hidden = player.spectator;
  player.getToken = async () => {
    if (invitation === null) return (await call("createSessionToken", { name, role: Role.PLAYER })).token;
    // Without a public address the gallery is the player's own, and a click there would take the world over.
    $("home").hidden = !(await setUp()).publicUrl;
    return invitation;
  };
  document.body.classList.toggle("spectator", player.spectator);
  const story = new Story(player);
  setUpViewing(player);
  if (!player.spectator) setUpPlaying(player, story);
}
