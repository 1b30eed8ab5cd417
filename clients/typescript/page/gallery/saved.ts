// The list of saved worlds, the last played first, with renaming and deleting.

import { NotFoundError } from "../../src/errors.js";
import { type Session, SessionOrder } from "../../src/gen/worldloom/v1/session_pb.js";
import { Mode } from "../../src/gen/worldloom/v1/world_pb.js";
import { $, attempt, onClick, openDialog, toast } from "../dom.js";
import { call } from "../site.js";
import { explain, titleOf } from "../words.js";
import { Card } from "./card.js";
import { keepTrying } from "./retry.js";

const PAGE_SIZE = 24;

/** Owns the cards. It always reads the list from its start, because a world that is played moves to the front. */
export class SavedWorlds {
  #cards = new Map<string, Card>();
  readonly #known = new Map<string, Session | null>(); // the listed worlds and their parents. A deleted one is null.
  #wanted = PAGE_SIZE;
  #changes = 0; // counts readings and edits, so that a slow reading cannot undo a later one

  constructor() {
    onClick($("more", "button"), () => {
      this.#wanted = this.#cards.size + PAGE_SIZE;
      return this.refresh();
    });
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh());
  }

  /** Bring the cards up to date, however many tries that takes. */
  async refresh(): Promise<void> {
    const change = ++this.#changes;
    const current = () => change === this.#changes;
    const list = await keepTrying(
      async () => (current() ? lastPlayed(this.#wanted) : undefined),
      (error) => {
        if (current()) $("unlisted").textContent = `${explain(error)} Trying again…`;
      },
    );
    if (!list || !current()) return;
    $("unlisted").textContent = "";
    $("more").hidden = !list.more;
    this.#place(list.sessions);
    const unlisted = list.sessions.map(({ parent }) => parent).filter((name) => name && !this.#cards.has(name));
    const parents = await Promise.allSettled([...new Set(unlisted)].map(lookUp));
    if (!current()) return;
    for (const parent of parents) if (parent.status === "fulfilled") this.#known.set(...parent.value);
    this.#show();
  }

  #place(sessions: Session[]): void {
    for (const session of sessions) this.#known.set(session.name, session);
    const before = this.#cards;
    this.#cards = new Map(sessions.map((each) => [each.name, before.get(each.name) ?? this.#newCard(each)]));
    for (const [name, { item }] of before) if (!this.#cards.has(name)) item.remove();
    // A card that is moved loses the focus, so those that are in their place are left there.
    for (const [place, { item }] of [...this.#cards.values()].entries()) {
      const there = $("saved").children.item(place);
      if (there !== item) $("saved").insertBefore(item, there);
    }
    this.#show();
  }

  #show(): void {
    for (const [name, card] of this.#cards) {
      const session = this.#known.get(name);
      if (session) card.show(session, this.#known.get(session.parent));
      else card.item.remove();
    }
  }

  #edited(name: string, session: Session | null): void {
    this.#known.set(name, session);
    this.#show();
    void this.refresh();
  }

  #newCard(session: Session): Card {
    const card = new Card(session);
    card.rename.onclick = () => this.#offerRenaming(card.session);
    card.remove.onclick = () => this.#offerDeletion(card.session);
    return card;
  }

  #offerRenaming(session: Session): void {
    const [{ name }, field] = [session, $("new-title", "input")];
    const rename = async () => {
      const title = field.value.trim();
      if (!title) throw new Error("write a name for the world");
      const request = { session: { name, title }, updateMask: { paths: ["title"] } };
      const renamed = await unlessGone(call("updateSession", request));
      if (!renamed) toast("This world has been deleted.");
      this.#edited(name, renamed);
      $("renaming", "dialog").close();
    };
    field.value = titleOf(session);
    openDialog("renaming", () => attempt($("rename", "button"), rename));
    field.select();
  }

  #offerDeletion(session: Session): void {
    $("doomed").textContent = titleOf(session);
    onClick($("delete", "button"), async () => {
      await unlessGone(call("deleteSession", { name: session.name }));
      this.#edited(session.name, null);
      $("deletion", "dialog").close();
    });
    openDialog("deletion");
  }
}

/** Return the first `count` worlds that a page can play, and whether there are more. */
async function lastPlayed(count: number): Promise<{ sessions: Session[]; more: boolean }> {
  const sessions: Session[] = [];
  let pageToken = "";
  do {
    const page = await call("listSessions", { pageSize: count + 1, pageToken, order: SessionOrder.LAST_PLAYED });
    sessions.push(...page.sessions.filter(({ mode }) => mode !== Mode.STEPPED));
    pageToken = page.nextPageToken;
  } while (pageToken && sessions.length <= count);
  return { sessions: sessions.slice(0, count), more: sessions.length > count };
}

const lookUp = async (name: string) => [name, await unlessGone(call("getSession", { name }))] as const;

function unlessGone<Answer>(answer: Promise<Answer>): Promise<Answer | null> {
  return answer.catch((error) => (error instanceof NotFoundError ? null : Promise.reject(error)));
}
