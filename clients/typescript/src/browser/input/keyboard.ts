// Moves are known by their place, so that WASD is the same four keys on every layout.

import type { Button } from "../../gen/worldloom/v1/model_pb.js";
import { Key } from "../../gen/worldloom/v1/play_pb.js";
import type { Control, Controls } from "./controls.js";

const MOVES = new Map([
  ["KeyW", Key.FORWARD],
  ["KeyS", Key.BACK],
  ["KeyA", Key.LEFT],
  ["KeyD", Key.RIGHT],
  ["Space", Key.JUMP],
  ["ArrowUp", Key.LOOK_UP],
  ["ArrowDown", Key.LOOK_DOWN],
  ["ArrowLeft", Key.LOOK_LEFT],
  ["ArrowRight", Key.LOOK_RIGHT],
]);

/** A model's own button takes its key from any move that has it. */
export function controlOf(code: string, buttons: Button[]): Control | undefined {
  return buttons.find(({ key }) => key === code)?.name ?? MOVES.get(code);
}

/** Whether this key press is for the browser, a field, a dialog or a focused button. */
export function isForOthers(event: KeyboardEvent): boolean {
  if (hasModifier(event) || takesKeys(event)) return true;
  return [" ", "Enter"].includes(event.key) && Boolean(targetOf(event)?.closest("button, a, summary"));
}

/** Call `release` whenever a key that is down might not send its keyup here. */
export function onKeysLost(release: () => void, signal?: AbortSignal): void {
  const options = signal ? { signal } : {};
  for (const type of ["blur", "contextmenu", "visibilitychange"]) addEventListener(type, release, options);
  addEventListener("focusin", (event) => takesKeys(event) && release(), options);
  addEventListener("keydown", (event) => hasModifier(event) && release(), options); // macOS sends no keyup under Command.
}

/** Steer with the keys that are pressed within `area`. A key for which `find` has no control is left to the page. */
export function listenToKeyboard(
  area: HTMLElement,
  controls: Controls,
  find: (code: string) => Control | undefined,
  signal: AbortSignal,
): void {
  const press = (event: KeyboardEvent) => {
    const control = find(event.code);
    if (control === undefined || isForOthers(event)) return;
    event.preventDefault();
    controls.hold(event.code, [control]);
  };
  area.addEventListener("keydown", press, { signal });
  addEventListener("keyup", ({ code }) => controls.hold(code, []), { signal, capture: true });
  onKeysLost(() => controls.releaseAll(), signal);
}

const hasModifier = ({ ctrlKey, metaKey, altKey }: KeyboardEvent) => ctrlKey || metaKey || altKey;

function takesKeys(event: Event): boolean {
  const target = targetOf(event);
  if (target?.isContentEditable || target?.closest("input, select, textarea")) return true;
  // A dialog keeps its keys, unless the player itself is in it.
  const path = event.composedPath();
  return Boolean(target?.closest("dialog")) && !path.some((node) => (node as Element).localName === "worldloom-player");
}

function targetOf(event: Event): HTMLElement | undefined {
  const [target] = event.composedPath();
  // Focus stays in a dialog for a moment after it has closed.
  return target instanceof HTMLElement && !target.closest("dialog:not([open])") ? target : undefined;
}
