// A saved world's card: its picture, title, length and origin, and its buttons.

import { timestampDate } from "@bufbuild/protobuf/wkt";
import { CapacityError, UnavailableError } from "../../src/errors.js";
import type { Session } from "../../src/gen/worldloom/v1/session_pb.js";
import { element } from "../dom.js";
import { pageOf } from "../site.js";
import { clock, secondsAt, titleOf } from "../words.js";
import { START_IMAGE, thumbnailOf } from "../worlds.js";
import { keepTrying } from "./retry.js";

const SVG = "http://www.w3.org/2000/svg";

// A picture costs a decoder a chunk's work, so they are fetched one at a time, and only for cards that are in sight.
let pictures: Promise<unknown> = Promise.resolve();

function inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
  const result = pictures.then(work);
  pictures = result.catch(() => {});
  return result;
}

function inSight(target: Element): Promise<void> {
  return new Promise((resolve) => {
    const onChange = (entries: IntersectionObserverEntry[]) => {
      if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
      observer.disconnect();
      resolve();
    };
    const observer = new IntersectionObserver(onChange, { rootMargin: "50%" });
    observer.observe(target);
  });
}

export function icon(name: string): SVGElement {
  const [svg, use] = [document.createElementNS(SVG, "svg"), document.createElementNS(SVG, "use")];
  use.setAttribute("href", `/static/icons.svg#${name}`);
  svg.ariaHidden = "true";
  svg.append(use);
  return svg;
}

export class Card {
  readonly item: HTMLElement;
  readonly rename = element("button", { className: "icon rename", title: "Rename" }, icon("edit"));
  readonly remove = element("button", { className: "icon remove", title: "Delete" }, icon("delete"));
  readonly #picture = element("img", { alt: "" });
  readonly #length = element("span", { className: "length" });
  readonly #title = element("strong");
  readonly #origin = element("small", { className: "origin" });
  readonly #played = element("small", { className: "played" });
  #session: Session;
  #pictured = ""; // the state of the world that its picture was last asked for

  constructor(session: Session) {
    this.#session = session;
    const link = element(
      "a",
      { href: pageOf(session.name) },
      element("span", { className: "picture" }, this.#picture, this.#length),
      element("span", { className: "words" }, this.#title, this.#origin, this.#played),
    );
    const buttons = element("div", { className: "buttons" }, this.rename, this.remove);
    this.item = element("li", { className: "card" }, link, buttons);
  }

  get session(): Session {
    return this.#session;
  }

  /** `parent` is null if it has been deleted, and undefined if that is not known. */
  show(session: Session, parent: Session | null | undefined): void {
    this.#session = session;
    const title = titleOf(session);
    this.#title.textContent = this.#title.title = title;
    this.rename.ariaLabel = `Rename ${title}`;
    this.remove.ariaLabel = `Delete ${title}`;
    this.#length.textContent = clock(secondsAt(session, session.chunkCount));
    this.#origin.textContent = this.#origin.title = originOf(session, parent);
    const played = session.playTime && timestampDate(session.playTime);
    this.#played.textContent = played?.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) ?? "";
    const state = [session.rewindCount, session.chunkCount, session.flaggedChunk].join();
    if (state !== this.#pictured) this.#fetchPicture(state).catch(console.warn);
  }

  async #fetchPicture(state: string): Promise<void> {
    this.#pictured = state;
    const fetch = async (picture?: typeof START_IMAGE) => {
      if (state !== this.#pictured || !this.item.isConnected) return;
      const address = await thumbnailOf(this.#session.name, picture);
      URL.revokeObjectURL(this.#picture.src);
      this.#picture.src = address;
    };
    await inSight(this.item);
    // The start image needs no decoder, so even a world that cannot be played has a picture.
    await keepTrying(
      () => inTurn(fetch),
      async (error) => {
        await fetch(START_IMAGE).catch(console.warn);
        if (!(error instanceof UnavailableError || error instanceof CapacityError)) throw error;
      },
    );
  }
}

function originOf(fork: Session, parent: Session | null | undefined): string {
  if (!fork.parent) return "";
  const title = parent ? titleOf(parent) : fork.parentTitle;
  const [named, unnamed] = parent === null ? [`the deleted “${title}”`, "a deleted world"] : [`“${title}”`, "a world"];
  return `Forked at ${clock(secondsAt(fork, fork.parentChunkCount))} from ${title ? named : unnamed}`;
}
