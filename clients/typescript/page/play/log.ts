// The lines of the Story panel. The last stays in view, unless the user has scrolled back to read.

import { $, element, onClick } from "../dom.js";

const NEAR_PIXELS = 8;

export class Log {
  readonly #list = $("log");
  readonly #about = element("li", { className: "aside", hidden: true });
  readonly #more = element("li", { className: "earlier", hidden: true });
  #following = true;
  #top = 0;

  /** `showEarlier` is for the button above the oldest line. */
  constructor(showEarlier: () => Promise<void>) {
    const list = this.#list;
    const button = element("button", {}, "Show earlier");
    onClick(button, showEarlier);
    this.#more.append(button);
    // A chip or a keyboard takes room from the log and so moves its end away. Only the user scrolls up.
    list.addEventListener("scroll", () => {
      const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < NEAR_PIXELS;
      this.#following = atEnd || (this.#following && list.scrollTop >= this.#top);
      this.#top = list.scrollTop;
    });
    new ResizeObserver(() => this.#follow()).observe(list);
    new MutationObserver(() => this.#follow()).observe(list, { childList: true, subtree: true });
    this.clear();
  }

  clear(): void {
    this.#more.hidden = true;
    this.#list.replaceChildren(this.#about, this.#more);
    this.showEnd();
  }

  /** Set the words that come before the whole story. */
  introduce(text: string): void {
    this.#about.textContent = text;
    this.#about.hidden = !text;
  }

  append(line: HTMLElement): HTMLElement {
    this.#list.append(line);
    return line;
  }

  /** Put older lines above the rest, which stay where they are on the screen. */
  prepend(lines: HTMLElement[], more: boolean): void {
    const list = this.#list;
    const fromEnd = list.scrollHeight - list.scrollTop;
    this.#more.hidden = !more;
    this.#more.after(...lines);
    list.scrollTop = list.scrollHeight - fromEnd;
  }

  showEnd(): void {
    this.#following = true;
    this.#follow();
  }

  #follow(): void {
    if (!this.#following) return;
    this.#list.scrollTop = this.#list.scrollHeight;
    this.#top = this.#list.scrollTop;
  }
}
