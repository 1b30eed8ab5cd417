// Instant look: slides the picture by the turn that the player has made and the frames do not yet show.
// It is for display only. It reads what the page sends and receives, and changes none of it.

import type { Capabilities } from "../../gen/worldloom/v1/model_pb.js";
import { type Aim, Key, type VideoPacket } from "../../gen/worldloom/v1/play_pb.js";
import type { Session } from "../../gen/worldloom/v1/session_pb.js";
import { Perspective } from "../../gen/worldloom/v1/world_pb.js";
import { everyAnimationFrame } from "../dom.js";
import { geometryOf } from "../media/geometry.js";
import { ViewAxis } from "./axis.js";
import type { Warp } from "./warp.js";

const REACH = 0.55; // the greatest shift, as a share of the picture
const KEYS = { yaw: [Key.LOOK_LEFT, Key.LOOK_RIGHT], pitch: [Key.LOOK_DOWN, Key.LOOK_UP] } as const;
const NAMES = ["yaw", "pitch"] as const;
const GESTURE_GAP = 0.25; // seconds of stillness, after which a mouse movement is timed as a new look

type Name = (typeof NAMES)[number];

/** What the look reads of its world. */
export interface Looked {
  readonly live: boolean;
  readonly attached: boolean;
  readonly session: Session | undefined;
  readonly capabilities: Capabilities | undefined;
  readonly meter: { looked(milliseconds: number): void };
}

const clock = () => performance.now() / 1000;

export class InstantLook {
  enabled = true;
  readonly #world: Looked;
  readonly #warp: Warp;
  readonly #axes = new Map<Name, ViewAxis>(); // those that the model has, once a frame has been shown
  #spans = { yaw: 0, pitch: 0 }; // degrees across the picture
  #down: Record<Name, number[]> = { yaw: [], pitch: [] }; // the keys' directions. As on the server, the last one wins.
  #packet: VideoPacket | undefined; // on the screen
  #frameIsNew = false;
  #live = false;
  #movedAt = -Infinity;
  #beganAt: number | null = null; // of a look that has not been drawn yet

  /** Make it after the screen, so that each new frame is shifted before it is painted. */
  constructor(world: Looked, warp: Warp, signal: AbortSignal) {
    this.#world = world;
    this.#warp = warp;
    everyAnimationFrame(signal, () => this.#draw(clock()));
  }

  moved(yaw: number, pitch: number): void {
    const now = clock();
    this.#followWorld(now);
    if (!this.#live) return;
    for (const [name, axis] of this.#axes) axis.move({ yaw, pitch }[name], now);
    if (now - this.#movedAt > GESTURE_GAP) this.#beganAt ??= now;
    this.#movedAt = now;
  }

  /** A Controls message has left. It has no `sequence` if there was no connection to take it. */
  sent(keys: Key[], sequence: bigint | undefined): void {
    const now = clock();
    this.#followWorld(now);
    for (const name of NAMES) {
      const held = [-1, 1].filter((direction) => keys.includes(KEYS[name][direction < 0 ? 0 : 1]));
      const pressed = held.filter((direction) => !this.#down[name].includes(direction));
      this.#down[name] = [...this.#down[name].filter((direction) => held.includes(direction)), ...pressed];
      if (pressed.length && this.#live && this.#axes.has(name)) this.#beganAt ??= now;
    }
    this.#holdKeys(now);
    if (sequence) for (const axis of this.#axes.values()) axis.sent(Number(sequence), now);
  }

  aimed(aim: Aim): void {
    if (aim.shotStartChunk !== this.#packet?.shotStartChunk) return; // It is of a picture that is not yet on the screen.
    for (const [name, axis] of this.#axes) {
      // A paused world's aim counts a key that is down, but takes that back if the key is released before play goes on.
      if (this.#live || !this.#down[name].length) axis.answered(Number(aim.sequence), aim[name]);
    }
  }

  shown(packet: VideoPacket): void {
    const before = this.#packet;
    [this.#packet, this.#frameIsNew] = [packet, true];
    this.#warp.frameChanged();
    // After a cut or a rewind the picture is another one, and nothing of the old turn applies to it.
    const continues = before?.shotStartChunk === packet.shotStartChunk && before.frame < packet.frame;
    if (!(continues && this.#spans.yaw)) this.#start(packet);
    for (const [name, axis] of this.#axes) {
      axis.shown(packet.pose?.[name] ?? 0, Boolean(packet.action?.[name]), Number(packet.inputSequence));
    }
  }

  /** The server drops all that it owed when a connection goes. */
  release(): void {
    for (const axis of this.#axes.values()) axis.release();
  }

  #holdKeys(now: number): void {
    if (this.#live) for (const [name, axis] of this.#axes) axis.hold(this.#down[name].at(-1) ?? 0, now);
  }

  #start({ pose }: VideoPacket): void {
    const { capabilities, session } = this.#world;
    if (!capabilities || !session) return;
    const { generated, delivered, turn, latentSeconds } = geometryOf(session);
    const now = clock();
    // A delivery of another shape is cropped from the generated frame.
    const zoom = Math.max(delivered.width / generated.width, delivered.height / generated.height);
    const degreesPerPixel = capabilities.fieldOfView / generated.width / zoom;
    this.#spans = { yaw: delivered.width * degreesPerPixel, pitch: delivered.height * degreesPerPixel };
    for (const name of NAMES.filter((each) => capabilities.keys.includes(KEYS[each][0]))) {
      const options = {
        speed: turn[name] / latentSeconds,
        step: capabilities.quantisedLook ? turn[name] : 0,
        reach: REACH * this.#spans[name],
        limit: name === "pitch" ? capabilities.maxPitch : Infinity,
      };
      this.#axes.set(name, new ViewAxis(options, pose?.[name] ?? 0, now));
    }
    this.#holdKeys(now);
    this.#warp.warmUp();
  }

  #draw(now: number): void {
    this.#followWorld(now);
    const share = (name: Name) => (this.#axes.get(name)?.shift(now) ?? 0) / (this.#spans[name] || 1);
    const [yaw, pitch] = [share("yaw"), share("pitch")];
    // A third-person figure stays put while the frames turn. It would tremble if a key also slid the picture between them.
    const action = this.#packet?.action;
    const between = !this.#frameIsNew && this.#live && now - this.#movedAt > GESTURE_GAP;
    const waits = between && action?.perspective === Perspective.THIRD_PERSON && (action.yaw || action.pitch);
    this.#frameIsNew = false;
    if (!this.enabled) this.#warp.draw(0, 0);
    else if (waits) return;
    else this.#warp.draw(-yaw, pitch);
    if (this.#beganAt !== null && this.enabled && (yaw || pitch))
      this.#world.meter.looked(1000 * (clock() - this.#beganAt));
    this.#beganAt = null;
  }

  // The server drops input while the world does not play.
  #followWorld(now: number): void {
    if (!this.#world.attached) this.release();
    if (this.#world.live === this.#live) return;
    this.#live = this.#world.live;
    if (this.#live) this.#holdKeys(now);
    else for (const axis of this.#axes.values()) axis.letGo();
  }
}
