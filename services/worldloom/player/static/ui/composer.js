// What the player adds to the story: by typing, by speaking, or with a picture.

import { onPress } from "../input/pointer.js";
import { record } from "../media/microphone.js";
import { readPicture } from "../media/pictures.js";
import { $, element, onPicture, openDialog, toast } from "./dom.js";
import { explain, sentence } from "./words.js";

const SCENE = [
  { label: "Passing event", hint: "It starts to rain", who: "Event", input: (text) => ({ event: { text } }) },
  { label: "Lasting event", hint: "Night falls", who: "Lasting event", input: (text) => ({ event: { text, lasting: true } }) },
];
const approaches = ({ name: subject }) => [
  { label: `Say to ${subject}`, hint: "Hello!", who: `You, to ${subject}`, subject, input: (line) => ({ approach: { subject, line } }) },
  { label: `Do, near ${subject}`, hint: "hands over a leaf", who: "The player", subject, input: (deed) => ({ approach: { subject, deed } }) },
];

export class Composer {
  #modes = SCENE;
  #missing = {}; // why the server lacks an ability, by its name
  #heard = 0; // notices about speech. Silence gets none.
  #listening = false;

  constructor(world, story) {
    Object.assign(this, { world, story });
    this.#offer([]);
    world.addEventListener("attached", () => this.#adapt(), { once: true });
    world.addEventListener("model", ({ detail }) => this.#introduce(detail));
    const aboutSpeech = ({ heard, setback }) => Boolean(heard) || ["NO_WORDS_HEARD", "SPEECH_FAILED"].includes(setback?.reason);
    world.addEventListener("notice", ({ detail }) => (this.#heard += aboutSpeech(detail)));
    $("composer").onsubmit = (event) => this.#submit(event);
    $("composer").addEventListener("keydown", ({ key, target }) => key === "Escape" && target.blur());
    $("mode").onchange = () => this.#hint();
    $("mode").addEventListener("change", () => this.focus());
    onPress($("talk"), (_, released) => void this.listen(released));
    $("talk").onkeydown = ({ key, repeat }) => {
      if (!repeat && [" ", "Enter"].includes(key)) this.listen(new Promise((end) => ($("talk").onkeyup = $("talk").onblur = end)));
    };
    $("attach").onclick = () => $("file").click();
    onPicture($("file"), (file) => this.#refer(file));
  }

  get #mode() {
    return this.#modes[$("mode").selectedIndex];
  }

  focus() {
    $("words").focus();
  }

  async listen(released) {
    if (this.#missing.speech) return toast(`This server cannot hear. ${this.#missing.speech}`);
    if (this.#listening) return;
    this.#listening = true;
    const onLimit = (seconds) => toast(`The recording stopped after ${seconds} s. Press again to say the rest.`);
    const file = await record(released, () => ($("listening").hidden = false), onLimit).catch((error) => {
      const refused = error.name === "NotAllowedError";
      toast(refused ? "Allow this page to use the microphone, or type instead." : "No microphone works. Type instead.");
    });
    this.#listening = false;
    $("listening").hidden = true;
    if (file === null) toast("Hold the button, or T, for as long as you speak.");
    if (!file) return;
    const before = this.#heard, line = this.story.add("aside", "", "Making out what you said…");
    if (!(await this.#send(line, { recording: { file, subject: this.#mode.subject } }))) return;
    line.remove();
    setTimeout(() => this.#heard === before && this.story.add("aside", "", "No words were heard."), 500);
  }

  #adapt() {
    const subjects = this.world.session.description?.subjects ?? [];
    this.#offer(subjects.filter(({ persona }) => persona));
    $("subject").append(...subjects.map(({ name }) => element("option", { value: name }, name)));
  }

  #introduce({ description, capabilities }) {
    for (const { name, available, detail } of capabilities.abilities) if (!available) this.#missing[name] = sentence(detail);
    if (this.#missing.vision) $("use").value = "cut";
    this.story.add("aside", "", description);
  }

  #offer(characters) {
    this.#modes = [...characters.flatMap(approaches), ...SCENE];
    $("mode").replaceChildren(...this.#modes.map(({ label }) => element("option", {}, label)));
    this.#hint();
  }

  #hint() {
    $("words").placeholder = this.#mode.hint;
  }

  async #submit(event) {
    event.preventDefault();
    const text = $("words").value.trim(), { who, input } = this.#mode;
    $("words").value = "";
    document.activeElement.blur(); // The keys are for walking again.
    if (text && !(await this.#send(this.story.add("own", who, text), input(text)))) $("words").value ||= text;
  }

  async #refer(file) {
    const { bytes: image, url } = await readPicture(file);
    $("preview").src = url;
    $("reference").querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      $("reference").close();
      const cut = $("use").value === "cut", subject = cut ? "" : $("subject").value;
      const line = this.story.add("own", cut ? "Cut to" : `Picture of ${subject || "the scene"}`, element("img", { src: url, alt: file.name }));
      this.#send(line, { reference: { image, subject, cut } });
    };
    openDialog($("reference"));
  }

  // Sends a story input, and returns whether the server took it.
  async #send(line, input) {
    line.classList.add("pending");
    try {
      await this.world.link.tell(input);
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
