/** The game's rules. All that it remembers of a user is in the labels of their world, so it needs no database. */

import { readFile } from "node:fs/promises";
import type { Client, EventWatch, Session } from "worldloom";

const GAME = "lighthouse";
const MEADOW = await readFile(new URL("../../../day.png", import.meta.url));
const BOUGHT_SECONDS = 300;

/** The game says no, in words for the user. */
export class Refusal extends Error {}

export class Game {
  constructor(
    private readonly client: Client,
    private readonly freeSeconds: number,
  ) {}

  /** Return the user's world, which is made on their first visit. */
  async enter(user: string): Promise<Session> {
    const world = await this.find(user);
    if (world) return allowed(world);
    return this.client.createSession({
      image: MEADOW,
      prompt: { scene: "a sunny meadow with a lighthouse, below mountains" },
      labels: { game: GAME, user },
      maxSeconds: this.freeSeconds,
      requestId: `${GAME}-${user}`, // Two tabs that open together get one world.
    });
  }

  /** The browser can walk and look with this token. Only the game can put words or pictures into the world. */
  async token(user: string): Promise<string> {
    const world = await this.world(user);
    const { token } = await this.client.createToken(world, "player", { scopes: ["controls"], seconds: 60 });
    // The check comes last. A token that is made before a ban is voided by it, and one made after it stops here.
    allowed(await this.client.getSession(world));
    return token;
  }

  /** The bell brings night by day, and day by night. */
  async ringBell(user: string): Promise<void> {
    const world = allowed(await this.world(user));
    const { events } = await this.client.getWorldState(world);
    const isNight = events.some(({ text }) => text === "night falls");
    await this.happen(user, isNight ? "a sunny day begins" : "night falls");
  }

  /** Each event replaces the last, because they share an id. */
  async happen(user: string, text: string): Promise<void> {
    await this.client.sendEvent(await this.world(user), text, { id: "weather", lasting: true });
  }

  /** A real game would call this when its payment provider confirms a purchase. */
  async addTime(user: string): Promise<void> {
    const world = allowed(await this.world(user));
    await this.client.updateSession(world, { maxSeconds: Number(world.maxDuration?.seconds ?? 0) + BOUGHT_SECONDS });
  }

  /** The ejection voids the tokens that the user has, and the label keeps the game from issuing more. */
  async ban(user: string): Promise<void> {
    const world = await this.world(user);
    await this.client.updateSession(world, { labels: { ...world.labels, banned: "yes" } });
    await this.client.eject(world);
  }

  async erase(user: string): Promise<void> {
    await this.client.erase({ labels: { game: GAME, user } });
  }

  watch(): Promise<EventWatch> {
    return this.client.watchEvents({ labels: { game: GAME } });
  }

  private async find(user: string): Promise<Session | undefined> {
    for await (const world of this.client.listSessions({ labels: { game: GAME, user } })) return world;
    return undefined;
  }

  private async world(user: string): Promise<Session> {
    const world = await this.find(user);
    if (!world) throw new Refusal(`${user} has no world.`);
    return world;
  }
}

function allowed(world: Session): Session {
  if (world.labels.banned) throw new Refusal("You are banned from this game.");
  return world;
}
