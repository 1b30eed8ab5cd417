// Steering with the mouse and with fingers.

import type { Key } from "../../gen/worldloom/v1/play_pb.js";
import type { Control, Controls } from "./controls.js";

const DEGREES_PER_PIXEL = 0.15;
const DEGREES_ACROSS = 90;
const DEAD_ZONE = 0.35;

export interface Press {
  down: PointerEvent;
  released: Promise<unknown>;
  onMove(act: (move: PointerEvent) => void): void;
}

export function onPress(element: HTMLElement, begin: (press: Press) => void): void {
  element.addEventListener("contextmenu", (event) => event.preventDefault()); // A long touch opens one.
  element.addEventListener("pointerdown", (down) => {
    if (down.button || document.pointerLockElement) return;
    const pressed = new AbortController();
    const { signal } = pressed;
    const listen = (type: "pointermove" | "pointerup" | "pointercancel", act: (event: PointerEvent) => void) =>
      addEventListener(type, (event) => event.pointerId === down.pointerId && act(event), { signal, capture: true });
    listen("pointerup", () => pressed.abort());
    listen("pointercancel", () => pressed.abort());
    addEventListener("blur", () => pressed.abort(), { signal });
    const released = new Promise((resolve) => signal.addEventListener("abort", resolve));
    begin({ down, released, onMove: (act) => listen("pointermove", act) });
  });
}

export const hasMouse = (canvas: HTMLElement) => (canvas.getRootNode() as ShadowRoot).pointerLockElement === canvas;

/** A click takes the mouse until Esc. A finger drags, and so does a mouse that the browser will not hand over. */
export function lookWithPointer(canvas: HTMLElement, controls: Controls, allowed: () => boolean): void {
  onPress(canvas, ({ down, onMove }) => {
    if (!allowed()) return;
    // Phones lack the method, and older browsers return no promise.
    if (down.pointerType === "mouse") canvas.requestPointerLock?.()?.catch(() => {});
    let last = down;
    onMove((move) => {
      if (document.pointerLockElement || !canvas.clientWidth) return;
      const scale = DEGREES_ACROSS / canvas.clientWidth;
      controls.look((move.clientX - last.clientX) * scale, (last.clientY - move.clientY) * scale);
      last = move;
    });
  });
  canvas.addEventListener("mousemove", ({ movementX, movementY }) => {
    if (hasMouse(canvas)) controls.look(movementX * DEGREES_PER_PIXEL, -movementY * DEGREES_PER_PIXEL);
  });
}

export type StickKeys = [left: Key, right: Key, up: Key, down: Key];

export function steerWithStick(stick: HTMLElement, controls: Controls, keys: StickKeys): void {
  const set = (x: number, y: number) => {
    stick.style.setProperty("--x", String(x));
    stick.style.setProperty("--y", String(y));
    const pushed = [-x, x, -y, y].map((push) => push > DEAD_ZONE);
    const held = keys.filter((_, index) => pushed[index]);
    controls.hold(stick, held);
  };
  const move = ({ clientX, clientY }: PointerEvent) => {
    const box = stick.getBoundingClientRect();
    const x = (2 * (clientX - box.x)) / box.width - 1;
    const y = (2 * (clientY - box.y)) / box.height - 1;
    const reach = Math.max(1, Math.hypot(x, y));
    set(x / reach, y / reach);
  };
  onPress(stick, ({ down, released, onMove }) => {
    move(down);
    onMove(move);
    void released.then(() => set(0, 0));
  });
}

export function holdWithButton(button: HTMLElement, controls: Controls, control: Control): void {
  onPress(button, ({ released }) => {
    controls.hold(button, [control]);
    void released.then(() => controls.hold(button, []));
  });
}
