// The element's shadow tree: the picture, and what lies over it.

import type { Subtitle } from "../gen/worldloom/v1/story_pb.js";
import { contextOf, element, styleSheet } from "./dom.js";
import { hasMouse } from "./input/pointer.js";
import { secondsIn } from "./media/geometry.js";
import type { Status } from "./status.js";

const BUSY = ["connecting", "queued", "starting", "recovering", "reconnecting"];
const KEEPS_THE_MOUSE = ["playing", "starting", "recovering"]; // The last two pass by themselves, and soon.
const SUBTITLE_EARLY_SECONDS = 0.5;

const STYLE = `
:host { display: block; position: relative; isolation: isolate; overflow: hidden; background: #000; color: #eef0f5;
  --accent: var(--worldloom-accent, #ffc15e); }
:host([hidden]), [hidden] { display: none !important; }
* { box-sizing: border-box; margin: 0; }
#frame { container-type: size; }
#frame, canvas, #veil, ::slotted([slot="poster"]) { position: absolute; inset: 0; width: 100%; height: 100%; object-fit: contain; }
.steers #screen { cursor: crosshair; touch-action: none; }
#shifted, #subtitle, #hint { pointer-events: none; }
button { font: inherit; font-weight: 550; cursor: pointer; border: 0; }
.badge { position: absolute; top: 10px; padding: 6px 14px; border-radius: 20px; background: #0d0f14d0; color: inherit;
  font-size: 13px; }
#unblock { right: 10px; min-height: 44px; border-radius: 22px; }
#hint { left: 10px; display: none; }
@media (pointer: fine) { :host([state="playing"]:not([keyboard="page"], [keyboard="off"], :focus-within))
  .steers #hint { display: block; } }
#subtitle { position: absolute; inset: auto 0 6%; width: fit-content; max-width: 86%; margin: auto; padding: 0.3em 0.8em;
  border-radius: 10px; background: #000c; font-size: clamp(13px, 2.3cqw, 20px); text-align: center;
  overflow-wrap: anywhere; }
#subtitle b { margin-right: 0.5em; color: var(--accent); }
#pad { position: absolute; inset: auto 10px 10px; align-items: end; opacity: 0.75; --stick-size: clamp(84px, 16cqw, 116px); }
#pad::part(buttons) { margin: 0 10px 0 auto; }
@media (pointer: coarse) { .steers:has(#pad) #subtitle { inset: 6% 0 auto; } }
#veil { display: grid; place-content: center; justify-items: center; gap: clamp(6px, 1.2cqw, 10px); padding: 12px 20px;
  background: #0d0f14c4; font-size: clamp(13px, 2.4cqw, 15px); line-height: 1.45; text-align: center; }
#frame:has(#veil:not([hidden])) :is(#subtitle, #unblock, #pad) { visibility: hidden; }
#veil-title { font-size: clamp(16px, 3.2cqw, 24px); font-weight: 600; }
#veil-text:empty { display: none; }
#veil-text { max-width: 440px; color: #d3d8e4; overflow-wrap: anywhere; }
#veil-action { min-height: 44px; padding: 0 18px; border-radius: 10px; background: var(--accent); color: #1c1403; }
#veil-spinner { width: 28px; height: 28px; border: 3px solid #fff3; border-top-color: var(--accent); border-radius: 50%;
  animation: spin 1s steps(12) infinite; }
@container (max-height: 180px) {
  #veil { gap: 2px 12px; padding: 4px 12px; line-height: 1.3; }
  #veil:has(#veil-action:not([hidden])) { justify-items: start; text-align: left; }
  #veil-action { grid-area: 1 / 2 / 3; align-self: center; padding: 0 12px; white-space: nowrap; }
  #veil-title:has(+ :empty + :not([hidden])) { grid-row: 1 / 3; align-self: center; }
  #veil-spinner { width: 18px; height: 18px; }
}
@keyframes spin { to { rotate: 1turn; } }
@media (prefers-reduced-motion) { #veil-spinner { animation: none; } }
`;

export class View {
  /** Shown until the first frame comes. */
  readonly poster = element("canvas", { id: "poster", ariaHidden: "true" });
  /** Always holds the real frame. */
  readonly screen = element("canvas", { id: "screen", role: "img", ariaLabel: "The world" });
  readonly shifted = element("canvas", { id: "shifted", ariaHidden: "true", hidden: true });
  readonly unblock = element(
    "button",
    { id: "unblock", className: "badge", part: "sound", hidden: true },
    "Turn on sound",
  );
  readonly #frame = element("div", { id: "frame" });
  readonly #subtitle = element("p", { id: "subtitle", part: "subtitle", hidden: true });
  readonly #veil = element("div", { id: "veil", part: "status", role: "status", hidden: true });
  readonly #spinner = element("span", { id: "veil-spinner" });
  readonly #title = element("p", { id: "veil-title" });
  readonly #text = element("p", { id: "veil-text" });
  readonly #action = element("button", { id: "veil-action" });
  readonly #shape = styleSheet(":host { aspect-ratio: 2; }");
  readonly #host: HTMLElement;
  #line: Subtitle | undefined;

  constructor(host: HTMLElement, pad: HTMLElement) {
    this.#host = host;
    const hint = element("p", { id: "hint", className: "badge", part: "hint" }, "Click to play");
    this.#veil.append(this.#spinner, this.#title, this.#text, this.#action);
    this.#frame.append(
      element("slot", { name: "poster" }),
      this.poster,
      this.screen,
      this.shifted,
      pad,
      hint,
      this.unblock,
      this.#subtitle,
    );
    this.#frame.append(element("slot"), this.#veil);
    const root = host.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [styleSheet(STYLE), this.#shape];
    root.append(this.#frame);
    // A button that is pressed disappears, and the keys would go back to the page with its focus.
    this.unblock.onclick = () => host.focus();
  }

  set steers(steers: boolean) {
    this.#frame.classList.toggle("steers", steers);
  }

  set shape({ width, height }: { width: number; height: number }) {
    this.#shape.replaceSync(`:host { aspect-ratio: ${width} / ${height}; }`);
  }

  showStatus({ state, title, text, action }: Status): void {
    this.#veil.hidden = !title;
    this.#spinner.hidden = !BUSY.includes(state);
    this.#title.textContent = title;
    this.#text.textContent = text;
    this.#action.hidden = !action;
    this.#action.textContent = action?.label ?? "";
    this.#action.onclick = () => {
      this.#host.focus();
      action?.run();
    };
    if (!KEEPS_THE_MOUSE.includes(state) && hasMouse(this.screen)) document.exitPointerLock();
  }

  /** Show the line that is spoken at `time`, and return those of `lines` that are new. */
  showSubtitles(time: number, lines: Subtitle[]): Subtitle[] {
    const fresh = [];
    for (const line of lines) {
      // A stream that resumes repeats the line in progress.
      if (!this.#line || secondsIn(line.start) !== secondsIn(this.#line.start)) fresh.push(line);
      this.#subtitle.replaceChildren(element("b", {}, line.subject), line.text);
      this.#line = line;
    }
    const { start, end } = this.#line ?? {};
    this.#subtitle.hidden = !(time < secondsIn(end) && time > secondsIn(start) - SUBTITLE_EARLY_SECONDS);
    return fresh;
  }

  /** Leave nothing of the world in sight. */
  erase(): void {
    for (const canvas of [this.poster, this.screen]) contextOf(canvas).clearRect(0, 0, canvas.width, canvas.height);
    this.#line = undefined;
    this.shifted.hidden = this.#subtitle.hidden = this.unblock.hidden = true;
  }
}
