// What the player adds to the story: by typing, by speaking, or with a picture.

import { create } from "@bufbuild/protobuf";
import { Author, type WorldloomPlayer } from "../../src/browser/index.js";
import { onPress } from "../../src/browser/input/pointer.js";
import { sentence } from "../../src/browser/status.js";
import type { Model } from "../../src/gen/worldloom/v1/model_pb.js";
import { type Notice, StoryEntrySchema, type Subject } from "../../src/gen/worldloom/v1/story_pb.js";
import { $, element, toast } from "../dom.js";
import { LiveDescription } from "./description.js";
import { entryLine, line } from "./lines.js";
import { record } from "./microphone.js";
import { type ComposerMode, modesOf, sendSpeech, sendText } from "./modes.js";
import { References } from "./references.js";
import type { Story } from "./story.js";

const SPEECH_SETBACKS = ["NO_WORDS_HEARD", "SPEECH_FAILED", "MODERATION_REFUSED", "MODERATION_UNAVAILABLE"];

const isAboutSpeech = ({ kind }: Notice) =>
  kind.case === "heard" || (kind.case === "setback" && SPEECH_SETBACKS.includes(kind.value.reason));

export class Composer {
  readonly #player: WorldloomPlayer;
  readonly #story: Story;
  readonly #words = $("words", "input");
  readonly #choice = $("mode", "select");
  #modes: ComposerMode[] = [];
  #chosen: string | undefined; // the label of the mode that the user last chose
  #whyDeaf = "";
  #heard = 0; // notices about speech. Silence gets none.
  #listening = false;

  constructor(player: WorldloomPlayer, story: Story) {
    this.#player = player;
    this.#story = story;
    this.#offer([]);
    const description = new LiveDescription(player);
    description.onChange(({ subjects }) => this.#offer(subjects));
    description.offerEditor(() => story.aside("The world has been edited."));
    new References(player, story, description);
    player.addEventListener("model", ({ detail }) => this.#introduce(detail));
    player.addEventListener("notice", ({ detail }) => {
      if (isAboutSpeech(detail)) this.#heard++;
    });
    $("composer").onsubmit = (event) => this.#submit(event);
    $("composer").addEventListener("keydown", ({ key }) => key === "Escape" && leaveField());
    this.#choice.onchange = () => {
      this.#chosen = this.#mode?.label;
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
  }

  get #mode(): ComposerMode | undefined {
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
    const mode = this.#mode;
    if (!file || !mode) return;
    const before = this.#heard;
    const waiting = line("aside", "", "Making out what you said…");
    if (!(await this.#story.send(waiting, sendSpeech(this.#player, mode, file)))) return;
    waiting.remove();
    setTimeout(() => this.#heard === before && this.#story.aside("No words were heard."), 500);
  }

  #introduce({ capabilities }: Model): void {
    const missing = (ability: string) =>
      capabilities?.abilities.find(({ name, available }) => name === ability && !available);
    this.#whyDeaf = sentence(missing("speech")?.detail ?? "");
    if (missing("vision")) $("use", "select").value = "cut";
  }

  /** The user's own choice stays if it still can. Otherwise the first mode is chosen, which is a character's. */
  #offer(subjects: Subject[]): void {
    this.#modes = modesOf(subjects);
    const option = ({ label }: ComposerMode) => element("option", { selected: label === this.#chosen }, label);
    this.#choice.replaceChildren(...this.#modes.map(option));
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
    const { kind, subject, lasting } = mode;
    const draft = create(StoryEntrySchema, { kind, subject, lasting, text, author: Author.PLAYER });
    const shown = entryLine(draft, false);
    if (shown && !(await this.#story.send(shown, sendText(this.#player, mode, text), draft)))
      this.#words.value ||= text;
  }
}

/** The keys are then for walking again. */
function leaveField(): void {
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
}
