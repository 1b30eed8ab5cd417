// The page of one world: #world=ID to play it, and with &watch=TOKEN to watch.

import { Controls } from "./input/controls.js";
import { bindKey, listenToKeyboard } from "./input/keyboard.js";
import { holdWithButton, lookWithPointer, steerWithStick } from "./input/pointer.js";
import { InstantLook } from "./look/look.js";
import { Speaker } from "./media/speaker.js";
import { Composer } from "./ui/composer.js";
import { $, element, openDialog, showControlsOf, stored } from "./ui/dom.js";
import { offerDownload, offerLink } from "./ui/sharing.js";
import { showStatus } from "./ui/status.js";
import { Story } from "./ui/story.js";
import { offerTimeline } from "./ui/timeline.js";
import { explain, whyUnplayable } from "./ui/words.js";
import { Api } from "./wire/api.js";
import { World } from "./world.js";

// `key` is stored while the button differs from how the page comes.
function toggle(button, key, apply) {
  const usual = button.ariaPressed === "true";
  const set = (on) => {
    button.ariaPressed = on;
    stored(key, on !== usual || null);
    apply(on);
  };
  button.onclick = () => set(button.ariaPressed !== "true");
  set(Boolean(stored(key)) !== usual);
}

function setUpViewing(world) {
  const hint = () => ($("unblock").hidden = !(world.session?.sound && world.speaker.blocked && Speaker.supported));
  for (const type of ["attached", "sound"]) world.addEventListener(type, hint);
  for (const type of ["keydown", "pointerup", "click"]) addEventListener(type, () => world.speaker.unblock());
  world.addEventListener("attached", () => ($("mute").hidden = !(world.session.sound && Speaker.supported)));
  toggle($("mute"), "muted", (on) => (world.speaker.muted = on));
  toggle($("measure"), "measured", (on) => ($("meter").hidden = !on));
  $("fill").hidden = !document.fullscreenEnabled;
  $("fill").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen());
}

// The model's own button is a key, a button on the touch pad, and a hint that the mouse can hold down.
function addButton(controls, { name, label, key }) {
  const keycap = () => (key ? element("kbd", {}, key.replace(/^(Key|Digit)/, "")) : "");
  const touch = element("button", {}, label), hint = element("button", {}, keycap(), ` ${label}`);
  for (const button of [touch, hint]) holdWithButton(button, controls, name);
  $("buttons").append(touch);
  $("story-hint").before(hint);
  if (!key) return;
  bindKey(key, name);
  $("story-keys").before(element("dt", {}, keycap()), element("dd", {}, label));
}

function setUpPlaying(world, story) {
  const look = new InstantLook(world, $("shifted")), composer = new Composer(world, story);
  const send = (message, acts) => look.sent(message, world.steer(message, acts));
  const controls = new Controls(send, (yaw, pitch) => look.moved(yaw, pitch));
  toggle($("instant"), "look-waits", (on) => (look.enabled = on));
  const showView = (third) => ($("view").ariaPressed = third);
  world.addEventListener("attached", () => controls.flush()); // The server forgets held keys with their stream.
  world.addEventListener("model", ({ detail: model }) => {
    showControlsOf(model);
    for (const button of model.capabilities.buttons) addButton(controls, button);
  });
  world.addEventListener("chunk", ({ detail }) => showView(detail.actions.at(-1).perspective === "PERSPECTIVE_THIRD_PERSON"));
  $("view").onclick = () => {
    const third = showView($("view").ariaPressed !== "true");
    controls.perspective = third ? "PERSPECTIVE_THIRD_PERSON" : "PERSPECTIVE_FIRST_PERSON";
  };
  $("pause").onclick = () => ($("pause").ariaPressed = world.hold("button", $("pause").ariaPressed !== "true"));
  $("help").onclick = () => openDialog($("keys"));
  lookWithPointer($("screen"), controls);
  steerWithStick($("walk"), controls, ["KEY_LEFT", "KEY_RIGHT", "KEY_FORWARD", "KEY_BACK"]);
  steerWithStick($("look"), controls, ["KEY_LOOK_LEFT", "KEY_LOOK_RIGHT", "KEY_LOOK_UP", "KEY_LOOK_DOWN"]);
  holdWithButton($("jump"), controls, "KEY_JUMP");
  const click = (id) => () => $(id).hidden || $(id).click();
  listenToKeyboard(controls, {
    Enter: () => composer.focus(), T: (released) => composer.listen(released),
    V: click("view"), P: click("pause"), M: click("mute"), R: click("history"), I: click("measure"), L: click("instant"),
  });
  offerTimeline(world);
  offerLink(world);
  offerDownload(world);
}

async function main() {
  const wish = new URLSearchParams(location.hash.slice(1)), token = wish.get("watch");
  const stop = (text) => showStatus({ label: "Stopped", title: "This world cannot be opened", text, bad: true });
  document.body.classList.toggle("spectator", token !== null);
  if (whyUnplayable()) return stop(whyUnplayable());
  if (!/^[\w-]+$/.test(wish.get("world") ?? "") || !/^[\w.-]+$/.test(token ?? "none")) return stop("The link is incomplete. Copy it again.");
  try {
    const world = new World(await Api.open(), `sessions/${wish.get("world")}`, token), story = new Story(world);
    setUpViewing(world);
    if (world.playing) setUpPlaying(world, story);
    world.start();
  } catch (error) {
    stop(explain(error));
  }
}

addEventListener("hashchange", () => location.reload());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
main();
