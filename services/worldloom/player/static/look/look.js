// Instant look: slides the picture by the turn that the player has made and the frames do not yet show.
// It is for display only. It reads what the page sends and receives, and changes none of it.

import { ViewAxis } from "./axis.js";
import { Warp } from "./warp.js";

const REACH = 0.55; // the greatest shift, as a share of the picture
const KEYS = { yaw: ["KEY_LOOK_LEFT", "KEY_LOOK_RIGHT"], pitch: ["KEY_LOOK_DOWN", "KEY_LOOK_UP"] };
const GESTURE_GAP = 0.25; // seconds of stillness, after which a mouse movement is timed as a new look

const clock = () => performance.now() / 1000;

export class InstantLook {
  enabled = true;
  #capabilities = null;
  #axes = {}; // by name: those that the model has, once a frame has been shown
  #spans = {}; // degrees across the picture, by axis
  #down = { yaw: [], pitch: [] }; // the directions of the keys that are down. As on the server, the last one wins.
  #packet = null; // on the screen
  #frameIsNew = false;
  #live = false;
  #movedAt = -Infinity;
  #beganAt = null; // of a look that has not been drawn yet

  constructor(world, canvas) {
    this.world = world;
    this.warp = new Warp(world.screen.canvas, canvas);
    world.addEventListener("model", ({ detail }) => (this.#capabilities = detail.capabilities));
    world.addEventListener("shown", ({ detail }) => this.#shown(detail));
    world.addEventListener("aim", ({ detail }) => this.#aimed(detail));
    world.addEventListener("attached", () => this.#eachAxis((axis) => axis.release()));
    // The screen asked for its animation frames first, so each new frame is shifted before it is painted.
    const loop = () => {
      requestAnimationFrame(loop);
      this.#draw(clock());
    };
    loop();
  }

  moved(yaw, pitch) {
    const now = clock();
    this.#followWorld(now);
    if (!this.#live) return;
    this.#eachAxis((axis, name) => axis.move({ yaw, pitch }[name], now));
    if (now - this.#movedAt > GESTURE_GAP) this.#beganAt ??= now;
    this.#movedAt = now;
  }

  // A Controls message has left. It has no `sequence` if there was no connection to take it.
  sent({ keys }, sequence) {
    const now = clock();
    this.#followWorld(now);
    for (const [name, [less, more]] of Object.entries(KEYS)) {
      const held = [-1, 1].filter((direction) => keys.includes(direction < 0 ? less : more));
      const pressed = held.filter((direction) => !this.#down[name].includes(direction));
      this.#down[name] = [...this.#down[name].filter((direction) => held.includes(direction)), ...pressed];
      if (pressed.length && this.#live && this.#axes[name]) this.#beganAt ??= now;
    }
    this.#holdKeys(now);
    if (sequence) this.#eachAxis((axis) => axis.sent(sequence, now));
  }

  #eachAxis(act) {
    for (const [name, axis] of Object.entries(this.#axes)) act(axis, name);
  }

  #holdKeys(now) {
    if (this.#live) this.#eachAxis((axis, name) => axis.hold(this.#down[name].at(-1) ?? 0, now));
  }

  #aimed(aim) {
    if (aim.shotStartChunk !== this.#packet?.shotStartChunk) return; // It is of a picture that is not yet on the screen.
    // A paused world's aim counts a key that is down, but takes that back if the key is released before play goes on.
    this.#eachAxis((axis, name) => (this.#live || !this.#down[name].length) && axis.answered(aim.sequence, aim[name]));
  }

  #shown(packet) {
    const before = this.#packet;
    [this.#packet, this.#frameIsNew] = [packet, true];
    this.warp.frameChanged();
    // After a cut or a rewind the picture is another one, and nothing of the old turn applies to it.
    const continues = before?.shotStartChunk === packet.shotStartChunk && before.frame < packet.frame;
    if (this.#capabilities && !(continues && this.#spans.yaw)) this.#start(packet.pose);
    this.#eachAxis((axis, name) => axis.shown(packet.pose[name], packet.action[name] !== 0, packet.inputSequence));
  }

  #start(pose) {
    const { keys, fieldOfView, maxPitch, quantisedLook } = this.#capabilities, now = clock();
    const { width, height, fps, geometry, yawSpeed, pitchSpeed } = this.world.session.settings, shown = this.world.screen.canvas;
    // A delivery of another shape is cropped from the generated frame.
    const degreesPerPixel = fieldOfView / width / Math.max(shown.width / width, shown.height / height);
    this.#spans = { yaw: shown.width * degreesPerPixel, pitch: shown.height * degreesPerPixel };
    for (const [name, turn, limit] of [["yaw", yawSpeed, Infinity], ["pitch", pitchSpeed, maxPitch]]) {
      if (!keys.includes(KEYS[name][0])) continue;
      const speed = (turn * fps) / geometry.framesPerLatent, reach = REACH * this.#spans[name];
      this.#axes[name] = new ViewAxis({ speed, step: quantisedLook ? turn : 0, reach, limit }, pose[name], now);
    }
    this.#holdKeys(now);
    this.warp.warmUp();
  }

  #draw(now) {
    this.#followWorld(now);
    const [yaw, pitch] = ["yaw", "pitch"].map((name) => (this.#axes[name] ? this.#axes[name].shift(now) / this.#spans[name] : 0));
    // A third-person figure stays put while the frames turn. It would tremble if a key also slid the picture between them.
    const action = this.#packet?.action, between = !this.#frameIsNew && this.#live && now - this.#movedAt > GESTURE_GAP;
    const waits = between && action?.perspective === "PERSPECTIVE_THIRD_PERSON" && (action.yaw || action.pitch);
    this.#frameIsNew = false;
    if (!this.enabled) this.warp.draw(0, 0);
    else if (waits) return;
    else this.warp.draw(-yaw, pitch);
    if (this.#beganAt !== null && this.enabled && (yaw || pitch)) this.world.meter.looked(1000 * (clock() - this.#beganAt));
    this.#beganAt = null;
  }

  // The server drops input while the world does not play, and all that it owed when the connection goes.
  #followWorld(now) {
    if (!this.world.link.attached) this.#eachAxis((axis) => axis.release());
    if (this.world.live === this.#live) return;
    this.#live = this.world.live;
    if (this.#live) this.#holdKeys(now);
    else this.#eachAxis((axis) => axis.letGo());
  }
}
