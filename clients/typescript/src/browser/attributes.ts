// The element's attributes, each with a property of the same name.

import { PlayerElement } from "./events.js";

export type KeyboardMode = "focus" | "page" | "off";

export class PlayerAttributes extends PlayerElement {
  static readonly observedAttributes = [
    "gateway",
    "session",
    "token",
    "spectator",
    "keyboard",
    "muted",
    "instant-look",
  ];

  /** The gateway's address. By default, the page's own origin. */
  get gateway(): string {
    return this.getAttribute("gateway") || location.origin;
  }

  set gateway(address: string) {
    this.#set("gateway", address);
  }

  /** "sessions/{id}". */
  get session(): string {
    return this.getAttribute("session") ?? "";
  }

  set session(name: string) {
    this.#set("session", name);
  }

  /** A token of that session. A stream that is open keeps its own, and takes this one once that is refused. */
  get token(): string {
    return this.getAttribute("token") ?? "";
  }

  set token(token: string) {
    this.#set("token", token);
  }

  /** Watch, and leave the world's player in place. */
  get spectator(): boolean {
    return this.hasAttribute("spectator");
  }

  set spectator(on: boolean) {
    this.toggleAttribute("spectator", Boolean(on));
  }

  /** When keys steer: while the element has the focus, anywhere on the page but in its fields, or never. */
  get keyboard(): KeyboardMode {
    const mode = this.getAttribute("keyboard");
    return mode === "page" || mode === "off" ? mode : "focus";
  }

  set keyboard(mode: KeyboardMode) {
    this.#set("keyboard", mode);
  }

  get muted(): boolean {
    return this.hasAttribute("muted");
  }

  set muted(on: boolean) {
    this.toggleAttribute("muted", Boolean(on));
  }

  /** Slide the picture at once by a turn that the frames do not yet show. `instant-look="off"` switches it off. */
  get instantLook(): boolean {
    return this.getAttribute("instant-look") !== "off";
  }

  set instantLook(on: boolean) {
    this.#set("instant-look", on ? "" : "off");
  }

  #set(name: string, value: string): void {
    if (value) this.setAttribute(name, value);
    else this.removeAttribute(name);
  }
}
