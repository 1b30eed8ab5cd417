// What is said and what happens: the log, the subtitles and the lasting events.

import { $, attempt, element } from "./dom.js";
import { sentence, whySlow } from "./words.js";

const MOST_LINES = 200;
const SETBACKS = {
  DIRECTOR_SLOW: "The answer is taking a while.",
  DIRECTOR_FAILED: "No answer came. Try again.",
  VOICE_FAILED: "This line has subtitles, but no voice.",
  SPEECH_FAILED: "What you said was lost. Try again.",
};

export class Story {
  #subtitle = null;
  #stale = 0; // chunks after which the lasting events are read again

  constructor(world) {
    this.world = world;
    world.addEventListener("notice", ({ detail }) => this.#notice(detail));
    world.addEventListener("attached", () => whySlow(world.session) && this.add("aside", "", whySlow(world.session)), { once: true });
    world.addEventListener("shown", ({ detail }) => this.#subtitles(detail));
    for (const type of ["attached", "inputAck"]) world.addEventListener(type, () => (this.#stale = 2));
    // The chunk after next is the first that surely has the change.
    world.addEventListener("chunk", () => world.playing && this.#stale && this.#stale-- && this.#listEvents());
  }

  add(kind, who, text) {
    const line = element("li", { className: kind }, ...(who ? [element("b", {}, who)] : []), text);
    $("log").append(line);
    if ($("log").children.length > MOST_LINES) $("log").firstElementChild.remove();
    $("log").scrollTop = $("log").scrollHeight;
    return line;
  }

  #notice({ heard, seen, reaction, loading, setback }) {
    $("loading").hidden = !loading;
    if (loading) {
      const share = loading.totalBytes ? `: ${Math.floor((100 * loading.doneBytes) / loading.totalBytes)}%` : "…";
      $("loading").textContent = `Getting ${loading.model} ready${share}`;
    }
    if (heard) this.add("own", heard.subject ? `You, to ${heard.subject}` : "Event", heard.text);
    if (seen) this.add("aside", "", `Seen in your picture: ${seen.text}`);
    if (reaction?.event) this.add("aside", "", sentence(`${reaction.subject} ${reaction.event}`));
    if (reaction?.line) this.add("spoken", reaction.subject, reaction.line);
    if (reaction || setback) $("log").querySelector(".DIRECTOR_SLOW")?.remove();
    if (setback) this.add(`aside ${setback.reason}`, "", SETBACKS[setback.reason] ?? sentence(setback.message));
  }

  #subtitles({ timestamp, subtitles }) {
    for (const line of subtitles) {
      // A stream that resumes repeats the line in progress. A player's log has it already, from the reaction.
      if (!this.world.playing && line.start !== this.#subtitle?.start) this.add("spoken", line.subject, line.text);
      $("subtitle").replaceChildren(element("b", {}, line.subject), line.text);
      this.#subtitle = line;
    }
    $("subtitle").hidden = !(timestamp < this.#subtitle?.end && timestamp > (this.#subtitle.start ?? 0) - 0.5);
  }

  async #listEvents() {
    const { api, name, link } = this.world;
    const state = await api.call("GetWorldState", { name }).catch(console.warn);
    const chip = ({ id, subject, text }) => {
      const end = element("button", { ariaLabel: `End: ${text}`, title: "End it" }, "×");
      end.onclick = () => attempt(end, () => link.tell({ endEvent: id }));
      return element("li", {}, element("span", {}, `${subject} ${text}`), end);
    };
    if (state) $("lasting").replaceChildren(...state.events.filter(({ lasting }) => lasting).map(chip));
  }
}
