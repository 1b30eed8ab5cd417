// The sticks and buttons of a touch screen. The pad has its own shadow root, so a page can move it out of the player.

import type { Capabilities } from "../../gen/worldloom/v1/model_pb.js";
import { Key } from "../../gen/worldloom/v1/play_pb.js";
import { element, styleSheet } from "../dom.js";
import type { Control, Controls } from "./controls.js";
import { holdWithButton, type StickKeys, steerWithStick } from "./pointer.js";

const WALK: StickKeys = [Key.LEFT, Key.RIGHT, Key.FORWARD, Key.BACK];
const LOOK: StickKeys = [Key.LOOK_LEFT, Key.LOOK_RIGHT, Key.LOOK_UP, Key.LOOK_DOWN];

const STYLE = `
:host { display: none; align-items: center; justify-content: space-between; pointer-events: none;
  user-select: none; -webkit-user-select: none; --side: var(--stick-size, 116px); --knob: max(44px, var(--side) / 2); }
@media (pointer: coarse) { :host { display: flex; } }
:host([inert]) { opacity: 0.35; }
* { box-sizing: border-box; }
.stick, button { flex: none; touch-action: none; pointer-events: auto; }
.stick { display: grid; place-items: center; width: var(--side); height: var(--side); border: 1px solid #ffffff26;
  border-radius: 50%; background: #161921b0; }
#buttons { display: flex; flex-wrap: wrap; justify-content: center; gap: 6px; }
span, button { display: grid; place-items: center; min-width: var(--knob); height: var(--knob);
  padding: 0 8px; border: 0; border-radius: var(--side); background: #39415a; color: #eef0f5; font: inherit;
  font-size: 12px; font-weight: 550; }
span { translate: calc(var(--x, 0) * var(--side) * 0.3) calc(var(--y, 0) * var(--side) * 0.3); }
button:active { background: var(--worldloom-accent, #ffc15e); color: #1c1403; }
`;

export class TouchPad {
  readonly element = element("div", { id: "pad", part: "pad" });
  readonly #root = this.element.attachShadow({ mode: "open" });
  readonly #controls: Controls;

  constructor(controls: Controls) {
    this.#controls = controls;
    this.#root.adoptedStyleSheets = [styleSheet(STYLE)];
  }

  /** Offer the controls that this model has, or none. */
  show(capabilities?: Capabilities): void {
    const { keys = [], buttons = [] } = capabilities ?? {};
    const stick = (id: string, label: string, own: StickKeys) => {
      if (!own.some((key) => keys.includes(key))) return "";
      const made = element("div", { id, className: "stick", ariaHidden: "true" }, element("span", {}, label));
      steerWithStick(made, this.#controls, own);
      return made;
    };
    const button = (label: string, control: Control) => {
      const made = element("button", { id: control === Key.JUMP ? "jump" : "", tabIndex: -1 }, label);
      holdWithButton(made, this.#controls, control);
      return made;
    };
    const row = element(
      "div",
      { id: "buttons", part: "buttons" },
      keys.includes(Key.JUMP) ? button("Jump", Key.JUMP) : "",
    );
    row.append(...buttons.map(({ label, name }) => button(label, name)));
    this.#root.replaceChildren(stick("walk", "Walk", WALK), row, stick("look", "Look", LOOK));
  }
}
