// When each frame and sound is due: as soon as the network's jitter allows. Times are seconds.

const LEAST_MARGIN = 0.03;
const MOST_MARGIN = 0.4;
const STALL = 0.5;
const CALM_SECONDS = 5;
const WORTH_A_JUMP = 0.08;
// The server sends most frames this much early, and keeps that time for its slow ones. Taking it would make those late.
const SERVER_CUSHION = 0.04;

export class Playout {
  origin: number | null = null; // the clock's time at which the world's time 0 was due
  margin = LEAST_MARGIN; // by which frames should arrive early
  #leastSlack = Infinity;
  #latest = 0; // the world's time of the last frame that arrived
  #calmSince = 0;

  restart() {
    this.origin = null;
  }

  // `lead` is how long before a frame is due that its sound must be handed over.
  arrived(timestamp: number, now: number, lead: number) {
    this.#latest = timestamp;
    const slack = this.origin === null ? -Infinity : this.origin + timestamp - now - lead;
    if (slack >= 0) {
      this.#leastSlack = Math.min(this.#leastSlack, slack);
      return;
    }
    // A longer gap is a pause or an outage, which no buffer could cover.
    if (slack > -STALL) this.margin = Math.min(MOST_MARGIN, this.margin * 1.5);
    this.origin = now + lead + this.margin - timestamp;
    this.#watchAfresh();
  }

  // A live chunk has come whole. A replay's frames are always early, and must not be hurried.
  chunkEnded() {
    if (this.origin === null || this.#latest - this.#calmSince < CALM_SECONDS) return;
    this.margin = Math.max(LEAST_MARGIN, this.margin * 0.8);
    const spare = this.#leastSlack - this.margin;
    if (spare > WORTH_A_JUMP && spare < Infinity) this.origin -= spare - SERVER_CUSHION;
    this.#watchAfresh();
  }

  #watchAfresh() {
    this.#leastSlack = Infinity;
    this.#calmSince = this.#latest;
  }
}
