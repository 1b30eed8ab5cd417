// The buttons of the top bar, and when the page takes input at all.

import { Perspective, type Status, type WorldloomPlayer } from "../../src/browser/index.js";
import { $, isPressed, setPressed, store, stored } from "../dom.js";

const NEED_A_STREAM = ["composer", "lasting", "pause", "view", "instant", "hints"];
const CHANGE_THE_WORLD = ["history", "edit"];
const READ_THE_WORLD = ["share", "download"];

/** `key` is stored while the button differs from how the page comes. */
export function toggle(button: HTMLElement, key: string, apply: (on: boolean) => void): void {
  const usual = isPressed(button);
  const set = (on: boolean) => {
    setPressed(button, on);
    store(key, on === usual ? null : "true");
    apply(on);
  };
  button.onclick = () => set(!isPressed(button));
  set(Boolean(stored(key)) !== usual);
}

export function offerPause(player: WorldloomPlayer): void {
  const show = () => setPressed($("pause"), player.paused);
  player.addEventListener("status", show);
  $("pause").onclick = () => {
    if (player.paused) player.resume();
    else player.pause();
    show();
  };
}

/** The button shows the world's view until it is pressed, and from then on the choice, which the frames lag behind. */
export function offerViews(player: WorldloomPlayer): void {
  const view = $("view");
  const show = (seen?: Perspective) =>
    setPressed(view, (player.controls.perspective || seen) === Perspective.THIRD_PERSON);
  player.addEventListener("attached", ({ detail }) => show(detail.perspective), { once: true });
  player.addEventListener("frame", ({ detail }) => show(detail.action?.perspective));
  view.onclick = () => {
    player.controls.perspective = isPressed(view) ? Perspective.FIRST_PERSON : Perspective.THIRD_PERSON;
    show();
  };
}

/** On a narrow screen most buttons lie in a menu, which a choice closes. */
export function offerMenu(): void {
  const menu = $("tools");
  const close = () => menu.togglePopover(false);
  menu.addEventListener("click", close, { capture: true });
  addEventListener("resize", () => $("more-tools").checkVisibility() || close());
}

/** Return the parts of the page that can do nothing in this state. */
function uselessIn({ state, error }: Status): string[] {
  if (state !== "stopped" && state !== "finished") return [];
  switch (error?.reason) {
    case "REPLACED":
      return [...NEED_A_STREAM, ...CHANGE_THE_WORLD];
    case "SESSION_NOT_FOUND":
    case "INVALID_ARGUMENT":
    case "EJECTED":
      return [...NEED_A_STREAM, ...CHANGE_THE_WORLD, ...READ_THE_WORLD];
    default:
      return NEED_A_STREAM; // The timeline is the way out of damage, a flagged picture or the end.
  }
}

/** A tab that has lost its world takes no input for it. What was typed stays, for when play goes on here. */
export function lockWhenOver(player: WorldloomPlayer): void {
  player.addEventListener("status", ({ detail }) => {
    const useless = uselessIn(detail);
    for (const id of [...NEED_A_STREAM, ...CHANGE_THE_WORLD, ...READ_THE_WORLD]) $(id).inert = useless.includes(id);
    if (useless.includes("composer")) $("reference", "dialog").close();
    if (useless.includes("history")) $("timeline", "dialog").close();
  });
}
