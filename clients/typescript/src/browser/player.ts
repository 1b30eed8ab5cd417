// The <worldloom-player> element: its life in the document, and its state.

import { Credential } from "../credential.js";
import { ApiError, InvalidRequestError } from "../errors.js";
import type { Model } from "../gen/worldloom/v1/model_pb.js";
import type { Session } from "../gen/worldloom/v1/session_pb.js";
import { PlayerCalls } from "./calls.js";
import type { Announce } from "./events.js";
import { Gateway } from "./gateway.js";
import { Controls } from "./input/controls.js";
import { controlOf, listenToKeyboard } from "./input/keyboard.js";
import { TouchPad } from "./input/pad.js";
import { lookWithPointer } from "./input/pointer.js";
import type { Stats } from "./meter.js";
import { asApiError, describe, type Situation, type Status, whyUnplayable } from "./status.js";
import { notPlaying } from "./stream.js";
import { View } from "./view.js";
import { type Scope, World } from "./world.js";

type GetToken = () => string | Promise<string>;

const SETTABLE = ["gateway", "session", "token", "spectator", "keyboard", "muted", "instantLook", "getToken", "reword"];

/** Plays one world through a gateway. It starts once it is in a document and has a session, and a token or `getToken`. */
export class WorldloomPlayer extends PlayerCalls {
  /** Changes the words that cover the picture, and their button. */
  declare reword: ((status: Status) => Partial<Status> | undefined) | undefined;
  /** For a page's own devices, such as a gamepad. */
  readonly controls = new Controls({
    send: (change, acts) => this.#world?.steer(change, acts),
    moved: (yaw, pitch) => this.#world?.look.moved(yaw, pitch),
  });
  readonly #pad = new TouchPad(this.controls);
  readonly #view = new View(this, this.#pad.element);
  #world: World | undefined;
  #status: Status = { state: "idle", label: "Idle", title: "", text: "" };
  #getToken: GetToken | undefined;
  #wanted = ""; // the gateway, session and role that were last acted on
  #listening = new AbortController();

  constructor() {
    super();
    lookWithPointer(this.#view.screen, this.controls, () => this.#steering && this.#status.state !== "paused");
    // A page may have set these before this class was defined, and they would hide its accessors.
    for (const [name, value] of Object.entries(this).filter(([key]) => SETTABLE.includes(key))) {
      Reflect.deleteProperty(this, name);
      Reflect.set(this, name, value);
    }
  }

  /** Asked when there is no `token`, and when the server refuses one as expired. It is not asked after an ejection. */
  get getToken(): GetToken | undefined {
    return this.#getToken;
  }

  set getToken(source: GetToken | undefined) {
    this.#getToken = source;
    this.#updateSoon();
  }

  get status(): Status {
    return this.#status;
  }

  /** The session, as at the last attach. */
  get info(): Session | undefined {
    return this.#world?.session;
  }

  get model(): Model | undefined {
    return this.#world?.model;
  }

  /** What the token may send. It is empty for a spectator, and until the first attach. */
  get scopes(): readonly Scope[] {
    return this.#world?.scopes ?? [];
  }

  /** Whether the user or the backend has paused the world, or `pause()` is on its way. */
  get paused(): boolean {
    return this.#world?.pauses.paused ?? false;
  }

  get hasSound(): boolean {
    return this.#world?.hasSound ?? false;
  }

  get stats(): Stats | undefined {
    return this.#world?.meter.stats(this.#world.screen.playout.margin);
  }

  /** Holds the real frame, without the instant look's shift. */
  get canvas(): HTMLCanvasElement {
    return this.#view.screen;
  }

  /** The touch controls. They lie over the picture, unless the page appends them somewhere else. */
  get pad(): HTMLElement {
    return this.#pad.element;
  }

  /** Attach again with the present token: after `stop`, an ending, or a change of scopes. */
  start(): void {
    if (this.#wanted !== this.#wish()) this.stop();
    this.#wanted = this.#wish();
    if (!this.#wanted) return;
    try {
      this.#world ??= this.#open();
      this.#applySettings();
      this.#world.start();
    } catch (failure) {
      const error = asApiError(failure);
      this.#show({ state: "stopped", error });
      this.#announce("ended", { error });
    }
  }

  /** Leave the world, which gives up its place. */
  stop(): void {
    this.#world?.close();
    this.#world = undefined;
    this.#wanted = this.#wish();
    this.controls.reset();
    this.#offerControls();
    if (this.#status.state !== "idle") this.#show({ state: "idle" });
  }

  /**
   * Without a `reason`, this is the user's pause, which is stored with the world. With one, such as "menu", the world
   * waits until that reason is resumed or the element leaves. Both need the scope "controls".
   */
  pause(reason?: string): void {
    if (reason !== undefined) this.#world?.pauses.add(reason);
    else if (this.#world) this.#world.pauses.paused = true;
  }

  resume(reason?: string): void {
    if (reason !== undefined) this.#world?.pauses.remove(reason);
    else if (this.#world) this.#world.pauses.paused = false;
  }

  connectedCallback(): void {
    this.#listenToKeys();
    this.#updateSoon();
  }

  disconnectedCallback(): void {
    this.#listenToKeys();
    this.#updateSoon();
  }

  attributeChangedCallback(name: string, before: string | null, now: string | null): void {
    if (before === now) return;
    if (name === "keyboard") this.#listenToKeys();
    const refused = ["UNAUTHENTICATED", "EJECTED"].includes(this.#status.error?.reason ?? "");
    if (name === "token" && refused) this.#wanted = "";
    this.#applySettings();
    this.#updateSoon();
  }

  get #steering(): boolean {
    return Boolean(this.#world?.steers) && !["stopped", "finished"].includes(this.#status.state);
  }

  #wish(): string {
    const ready = this.isConnected && this.session && (this.token || this.#getToken);
    return ready ? JSON.stringify([this.gateway, this.session, this.spectator]) : "";
  }

  // Waiting lets a page set several attributes, or move the element, without an attach for each step.
  #updateSoon(): void {
    queueMicrotask(() => this.#wanted !== this.#wish() && this.start());
  }

  protected override opened(): World {
    if (this.#wanted !== this.#wish()) this.start();
    if (!this.#world) throw this.#status.error ?? notPlaying();
    return this.#world;
  }

  #open(): World {
    if (whyUnplayable()) throw new ApiError(whyUnplayable(), { reason: "UNSUPPORTED" });
    if (!/^sessions\/[\w-]+$/.test(this.session)) {
      throw new InvalidRequestError(`the session must be like sessions/ID, not "${this.session}"`, {
        reason: "INVALID_ARGUMENT",
      });
    }
    const credential = () =>
      new Credential(() => (this.#getToken ? this.#getToken() : this.token), this.token || undefined);
    const target = { gateway: new Gateway(this.gateway), name: this.session, playing: !this.spectator, credential };
    return new World(target, { view: this.#view, announce: this.#announce, situation: (each) => this.#show(each) });
  }

  #applySettings(): void {
    if (!this.#world) return;
    this.#world.speaker.muted = this.muted;
    this.#world.look.enabled = this.instantLook;
  }

  #listenToKeys(): void {
    this.#listening.abort();
    this.#listening = new AbortController();
    this.controls.releaseAll();
    if (!this.isConnected || this.keyboard === "off") return;
    const { signal } = this.#listening;
    const find = (code: string) =>
      this.#steering ? controlOf(code, this.#world?.capabilities?.buttons ?? []) : undefined;
    listenToKeyboard(this.keyboard === "page" ? document.documentElement : this, this.controls, find, signal);
    if (this.keyboard === "page") return;
    if (!this.hasAttribute("tabindex")) this.tabIndex = 0;
    this.addEventListener("focusout", () => this.controls.releaseAll(), { signal });
  }

  #offerControls(): void {
    this.#view.steers = Boolean(this.#world?.steers);
    this.#pad.show(this.#world?.steers ? this.#world.capabilities : undefined);
  }

  #show(situation: Situation): void {
    // Any input wakes a world that rests, and so does an attach.
    const wake = () => (this.#steering ? this.controls.flush() : this.start());
    const unpause = this.#world?.steers ? () => this.resume() : undefined;
    const resume = this.spectator ? undefined : situation.state === "paused" ? unpause : wake;
    const status = describe(situation, !this.spectator, { resume, start: () => this.start() });
    this.#status = { ...status, ...this.reword?.(status), ...situation };
    this.setAttribute("state", situation.state);
    this.#view.showStatus(this.#status);
    this.#pad.element.inert = Boolean(this.#status.title) || !this.#steering;
    if (!this.#steering) this.controls.releaseAll();
    this.#announce("status", this.#status);
  }

  readonly #announce: Announce = (type, detail) => {
    if (type === "attached" || type === "model") this.#offerControls();
    if (type === "attached") this.controls.flush(); // The server forgets held keys with their stream.
    this.dispatchEvent(new CustomEvent(type, { detail }));
  };
}
