// What the player adds to the story: by typing, by speaking, or with a picture.

import type { WorldloomPlayer } from "../../src/browser/index.js";
import { onPress } from "../../src/browser/input/pointer.js";
import { sentence } from "../../src/browser/status.js";
import type { Model } from "../../src/gen/worldloom/v1/model_pb.js";
import type { Notice, Subject } from "../../src/gen/worldloom/v1/story_pb.js";
import { $, element, onPicture, openDialog, toast } from "../dom.js";
import { readPicture } from "../pictures.js";
import { explain } from "../words.js";
import { record } from "./microphone.js";
import type { Story } from "./story.js";

const SPEECH_SETBACKS = ["NO_WORDS_HEARD", "SPEECH_FAILED", "MODERATION_REFUSED", "MODERATION_UNAVAILABLE"];

/** One choice of what the text box sends. */
interface Mode {
  label: string;
  hint: string;
  who: string;
  subject?: string;
  send(text: string): Promise<void>;
}

function modesOf(player: WorldloomPlayer, characters: Subject[]): Mode[] {
  const approaches = ({ name: subject }: Subject): Mode[] => [
    {
      label: `Say to ${subject}`,
      hint: "Hello!",
      who: `You, to ${subject}`,
      subject,
      send: (line) => player.say(subject, line),
    },
    {
      label: `Do, near ${subject}`,
      hint: "hands over a leaf",
      who: "The player",
      subject,
      send: (deed) => player.act(subject, deed),
    },
  ];
  return [
    ...characters.flatMap(approaches),
    { label: "Passing event", hint: "It starts to rain", who: "Event", send: (text) => player.sendEvent(text) },
    {
      label: "Lasting event",
      hint: "Night falls",
      who: "Lasting event",
      send: (text) => player.sendEvent(text, { lasting: true }),
    },
  ];
}

const isAboutSpeech = ({ kind }: Notice) =>
  kind.case === "heard" || (kind.case === "setback" && SPEECH_SETBACKS.includes(kind.value.reason));

export class Composer {
  readonly #player: WorldloomPlayer;
  readonly #story: Story;
  readonly #words = $("words", "input");
  readonly #choice = $("mode", "select");
  #modes: Mode[] = [];
  #whyDeaf = "";
  #heard = 0; // notices about speech. Silence gets none.
  #listening = false;

  constructor(player: WorldloomPlayer, story: Story) {
    this.#player = player;
    this.#story = story;
    this.#offer([]);
    player.addEventListener("attached", ({ detail }) => this.#offer(detail.description?.subjects ?? []), {
      once: true,
    });
    player.addEventListener("model", ({ detail }) => this.#introduce(detail));
    player.addEventListener("notice", ({ detail }) => {
      if (isAboutSpeech(detail)) this.#heard++;
    });
    $("composer").onsubmit = (event) => this.#submit(event);
    $("composer").addEventListener("keydown", ({ key }) => key === "Escape" && leaveField());
    this.#choice.onchange = () => {
      this.#hint();
      this.focus();
    };
    const talk = $("talk");
    onPress(talk, ({ released }) => this.listen(released));
    talk.onkeydown = ({ key, repeat }) => {
      if (repeat || ![" ", "Enter"].includes(key)) return;
      const released = new Promise((end) => Object.assign(talk, { onkeyup: end, onblur: end }));
      void this.listen(released);
    };
    $("attach").onclick = () => $("file").click();
    onPicture($("file", "input"), (file) => this.#refer(file));
  }

  get #mode(): Mode | undefined {
    return this.#modes[this.#choice.selectedIndex];
  }

  focus(): void {
    this.#words.focus();
  }

  async listen(released: Promise<unknown>): Promise<void> {
    if (this.#whyDeaf) return toast(`This server cannot hear. ${this.#whyDeaf}`);
    if (this.#listening) return;
    this.#listening = true;
    const onStart = () => $("listening").removeAttribute("hidden");
    const onLimit = (seconds: number) =>
      toast(`The recording stopped after ${seconds} s. Press again to say the rest.`);
    const file = await record(released, onStart, onLimit).catch((error: Error) => {
      const refused = error.name === "NotAllowedError";
      toast(refused ? "Allow this page to use the microphone, or type instead." : "No microphone works. Type instead.");
    });
    this.#listening = false;
    $("listening").hidden = true;
    if (file === null) toast("Hold the button, or T, for as long as you speak.");
    if (!file) return;
    const before = this.#heard;
    const line = this.#story.aside("Making out what you said…");
    if (!(await this.#follow(line, this.#player.sendRecording(file, this.#mode?.subject)))) return;
    line.remove();
    setTimeout(() => this.#heard === before && this.#story.aside("No words were heard."), 500);
  }

  #introduce({ description, capabilities }: Model): void {
    const missing = (ability: string) =>
      capabilities?.abilities.find(({ name, available }) => name === ability && !available);
    this.#whyDeaf = sentence(missing("speech")?.detail ?? "");
    if (missing("vision")) $("use", "select").value = "cut";
    this.#story.aside(description);
  }

  #offer(subjects: Subject[]): void {
    const characters = subjects.filter(({ hasPersona }) => hasPersona);
    this.#modes = modesOf(this.#player, characters);
    this.#choice.replaceChildren(...this.#modes.map(({ label }) => element("option", {}, label)));
    $("subject").append(...subjects.map(({ name }) => element("option", { value: name }, name)));
    this.#hint();
  }

  #hint(): void {
    this.#words.placeholder = this.#mode?.hint ?? "";
  }

  async #submit(event: Event): Promise<void> {
    event.preventDefault();
    const [text, mode] = [this.#words.value.trim(), this.#mode];
    this.#words.value = "";
    leaveField();
    if (!text || !mode) return;
    if (!(await this.#follow(this.#story.add("own", mode.who, text), mode.send(text)))) this.#words.value ||= text;
  }

  async #refer(chosen: File): Promise<void> {
    const { file, url } = await readPicture(chosen);
    $("preview", "img").src = url;
    openDialog("reference", () => {
      $("reference", "dialog").close();
      const cut = $("use", "select").value === "cut";
      const subject = cut ? "" : $("subject", "select").value;
      const who = cut ? "Cut to" : `Picture of ${subject || "the scene"}`;
      const line = this.#story.add("own", who, element("img", { src: url, alt: chosen.name }));
      void this.#follow(line, this.#player.sendPicture(file, { subject, cut }));
    });
  }

  /** Show on its line of the log how an input fares, and return whether the server took it. */
  async #follow(line: HTMLElement, sending: Promise<void>): Promise<boolean> {
    line.classList.add("pending");
    try {
      await sending;
      this.#story.changed();
      return true;
    } catch (error) {
      line.append(element("em", {}, explain(error)));
      return false;
    } finally {
      line.classList.remove("pending");
      $("loading").hidden = true;
    }
  }
}

/** The keys are then for walking again. */
function leaveField(): void {
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
}
