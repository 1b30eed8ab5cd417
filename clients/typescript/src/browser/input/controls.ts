// What the player holds and how far the view has been turned, from every device, as Controls messages.

import type { Key } from "../../gen/worldloom/v1/play_pb.js";
import { Perspective } from "../../gen/worldloom/v1/world_pb.js";
import type { ControlsChange } from "../../play/ledger.js";
import { clamp } from "../look/angles.js";

const LOOK_INTERVAL = 50; // the least time between a moving mouse's messages, in ms. Keys never wait.
const MOST_DEGREES = 360;

/** One of the API's keys, or the name of one of the model's own buttons. */
export type Control = Key | string;

export interface ControlsEvents {
  /** `acts` says that this is a new action, whose latency is worth timing. */
  send(change: Required<ControlsChange>, acts: boolean): void;
  moved(yaw: number, pitch: number): void;
}

/** Merges the keyboard, the mouse, the touch pad and whatever device a page adds. */
export class Controls {
  readonly #on: ControlsEvents;
  readonly #held = new Map<unknown, Control[]>();
  #yaw = 0;
  #pitch = 0;
  #gathering = false;
  #sent: Control[] = [];
  #perspective = Perspective.UNSPECIFIED; // The world keeps its own until the player chooses.

  constructor(on: ControlsEvents) {
    this.#on = on;
  }

  /** Say what one `holder`, such as a key or a gamepad, holds now. A control is down while any holder has it. */
  hold(holder: unknown, controls: Control[]): void {
    if (controls.length) this.#held.set(holder, controls);
    else this.#held.delete(holder);
    if (this.#down().join() !== this.#sent.join()) this.flush();
  }

  releaseAll(): void {
    this.#held.clear();
    if (this.#sent.length) this.flush();
  }

  /** Forget what was held and chosen in the last world. */
  reset(): void {
    this.#perspective = Perspective.UNSPECIFIED;
    this.releaseAll();
  }

  /** Turn by these degrees. Right and up are positive. */
  look(yaw: number, pitch: number): void {
    if (!Number.isFinite(yaw + pitch)) throw new RangeError(`a turn is two numbers, not ${yaw} and ${pitch}`);
    this.#yaw += yaw;
    this.#pitch += pitch;
    this.#on.moved(yaw, pitch);
    if (!this.#gathering) this.#flushLook();
  }

  /** The player's choice, which every message repeats. It is UNSPECIFIED until there is one. */
  get perspective(): Perspective {
    return this.#perspective;
  }

  set perspective(perspective: Perspective) {
    this.#perspective = perspective;
    this.flush();
  }

  /** Send what is held now, even if it has not changed. */
  flush(): void {
    const down = this.#down();
    const acts = Boolean(this.#yaw || this.#pitch) || down.some((control) => !this.#sent.includes(control));
    const change = {
      keys: down.filter((control) => typeof control !== "string"),
      buttons: down.filter((control) => typeof control === "string"),
      yaw: clamp(this.#yaw, MOST_DEGREES),
      pitch: clamp(this.#pitch, MOST_DEGREES),
      perspective: this.#perspective,
    };
    [this.#yaw, this.#pitch, this.#sent] = [0, 0, down];
    this.#on.send(change, acts);
  }

  // The first movement leaves at once, and later ones are gathered.
  #flushLook(): void {
    this.#gathering = Boolean(this.#yaw || this.#pitch);
    if (!this.#gathering) return;
    this.flush();
    setTimeout(() => this.#flushLook(), LOOK_INTERVAL);
  }

  #down(): Control[] {
    return [...new Set([...this.#held.values()].flat())].sort();
  }
}
