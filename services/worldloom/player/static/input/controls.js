// What the player holds and how far the view has been turned, from every device, as Controls messages.

const LOOK_INTERVAL = 50; // the least time between a moving mouse's messages, in ms. Keys never wait.
const MOST_DEGREES = 360;

export class Controls {
  #held = new Map(); // the API's keys and the model's own buttons, by the key, stick or button that holds them
  #yaw = 0;
  #pitch = 0;
  #timer = null;
  #sent = [];
  #perspective; // not set until the player chooses, so that the world keeps its own

  // `send` also learns whether this is a new action, whose latency is worth timing. `moved` gets each mouse movement.
  constructor(send, moved) {
    Object.assign(this, { send, moved });
  }

  hold(holder, keys) {
    this.#held.set(holder, keys);
    if (this.#keys().join() !== this.#sent.join()) this.flush();
  }

  releaseAll() {
    this.#held.clear();
    if (this.#sent.length) this.flush();
  }

  look(yaw, pitch) {
    this.#yaw += yaw;
    this.#pitch += pitch;
    this.moved(yaw, pitch);
    if (this.#timer === null) this.#flushLook();
  }

  set perspective(perspective) {
    this.#perspective = perspective;
    this.flush();
  }

  flush() {
    const held = this.#keys(), clamp = (degrees) => Math.max(-MOST_DEGREES, Math.min(MOST_DEGREES, degrees));
    const acts = Boolean(this.#yaw || this.#pitch) || held.some((key) => !this.#sent.includes(key));
    const keys = held.filter((name) => name.startsWith("KEY_")), buttons = held.filter((name) => !keys.includes(name));
    this.send({ keys, buttons, yawDelta: clamp(this.#yaw), pitchDelta: clamp(this.#pitch), perspective: this.#perspective }, acts);
    [this.#yaw, this.#pitch, this.#sent] = [0, 0, held];
  }

  // The first movement leaves at once, and later ones are gathered.
  #flushLook() {
    this.#timer = null;
    if (!this.#yaw && !this.#pitch) return;
    this.flush();
    this.#timer = setTimeout(() => this.#flushLook(), LOOK_INTERVAL);
  }

  #keys() {
    return [...new Set([...this.#held.values()].flat())].sort();
  }
}
