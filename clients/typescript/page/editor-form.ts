// A description as the editor's fields, and back. Each item of a list is a copy of a template in parts/editor.html.

import { create } from "@bufbuild/protobuf";
import { type Subject, type WorldDescription, WorldDescriptionSchema } from "../src/gen/worldloom/v1/story_pb.js";
import { $, element } from "./dom.js";
import { checkFields, field, items, part, text } from "./editor-fields.js";

/** The name that each subject had when the form was filled, by its present one. A new subject has none. */
export type FormerNames = Map<string, string>;

export class DescriptionForm {
  readonly #root: HTMLElement;
  readonly #given: WorldDescription;
  readonly #subjects = new WeakMap<Element, Subject>(); // as they were given
  #voices: string[] = [];

  constructor(root: HTMLElement, given = create(WorldDescriptionSchema)) {
    this.#root = root;
    this.#given = given;
    for (const list of root.querySelectorAll("[data-list]")) list.replaceChildren();
    fill(root, { environment: given.environment, ambience: given.ambience, camera: given.camera });
    for (const law of given.laws) addItem(root, "law", { law });
    for (const subject of given.subjects) this.#addSubject(subject);
    root.onclick = ({ target }) => {
      if (target instanceof HTMLButtonElement) this.#press(target);
    };
    root.oninput = ({ target }) => {
      if (target instanceof HTMLInputElement && target.checked) this.#keepOnePlayer(target);
      this.#update();
    };
    root.addEventListener("invalid", reveal, { capture: true });
    this.#update();
  }

  /** Items that were left blank are left out. */
  read(): WorldDescription {
    const root = this.#root;
    return create(WorldDescriptionSchema, {
      environment: text(root, "environment"),
      ambience: text(root, "ambience"),
      camera: text(root, "camera"),
      reference: this.#given.reference,
      laws: items(root, "law")
        .map((law) => text(law, "law"))
        .filter(Boolean),
      subjects: items(root, "subject")
        .map((card) => ({ ...readSubject(card), reference: this.#subjects.get(card)?.reference ?? "" }))
        .filter(({ name }) => name),
    });
  }

  formerNames(): FormerNames {
    const names: FormerNames = new Map();
    for (const card of items(this.#root, "subject")) {
      const given = this.#subjects.get(card);
      if (given) names.set(text(card, "name"), given.name);
    }
    return names;
  }

  offerVoices(voices: string[]): void {
    this.#voices = voices;
    for (const card of items(this.#root, "subject")) this.#listVoices(card, field(card, "voice").value);
    this.#update();
  }

  #addSubject(subject: Subject): void {
    const { name, appearance, persona } = subject;
    const card = addItem(this.#root, "subject", { name, appearance, persona });
    this.#subjects.set(card, subject);
    this.#listVoices(card, subject.voice);
    field(card, "player").checked = subject.player;
    part(card, "details").toggleAttribute("open", this.#given.subjects.length === 1);
    for (const [attribute, value] of Object.entries(subject.attributes).sort()) {
      const row = addItem(card, "attribute", { attribute, value });
      for (const trigger of subject.triggers.filter((each) => each.attribute === attribute)) {
        addItem(row, "trigger", { when: trigger.when, becomes: trigger.value });
      }
    }
  }

  /** A voice that this server lacks stays on the list, so that an edit does not lose it. */
  #listVoices(card: Element, chosen: string): void {
    const voices = [...new Set(["", ...this.#voices, chosen])];
    const options = voices.map((value) => element("option", { value, selected: value === chosen }, voiceName(value)));
    field(card, "voice").replaceChildren(...options);
  }

  #press(button: HTMLButtonElement): void {
    const { add, remove } = button.dataset;
    if (add && button.parentElement) {
      const item = addItem(button.parentElement, add);
      if (add === "subject") this.#listVoices(item, "");
      item.querySelector("details")?.setAttribute("open", "");
      part(item, "input, textarea").focus();
    }
    const removed = remove === undefined ? null : button.closest("li");
    const adder = removed?.parentElement?.nextElementSibling;
    removed?.remove();
    this.#update();
    if (adder instanceof HTMLElement) adder.focus();
  }

  #keepOnePlayer(chosen: HTMLInputElement): void {
    for (const card of items(this.#root, "subject")) field(card, "player").checked = card.contains(chosen);
  }

  /** Bring up to date all that depends on what has been typed. */
  #update(): void {
    for (const card of items(this.#root, "subject")) {
      part(card, "summary strong").textContent = text(card, "name") || "New";
      part(card, "summary small").textContent = text(card, "appearance");
      part(card, ".voice").hidden = !text(card, "persona") || field(card, "voice").childElementCount < 2;
    }
    for (const row of items(this.#root, "attribute")) {
      for (const name of row.querySelectorAll(".changed")) name.textContent = text(row, "attribute") || "it";
    }
    for (const button of this.#root.querySelectorAll<HTMLElement>("[data-add]")) {
      const { add = "", most } = button.dataset;
      button.hidden = items(button.closest("details") ?? this.#root, add).length >= Number(most);
    }
    checkFields(this.#root, Boolean(this.#given.environment));
  }
}

function readSubject(card: Element) {
  const rows = items(card, "attribute").filter((row) => text(row, "attribute"));
  const triggers = rows.flatMap((row) =>
    items(row, "trigger").map((trigger) => ({
      when: text(trigger, "when"),
      attribute: text(row, "attribute"),
      value: text(trigger, "becomes"),
    })),
  );
  return {
    name: text(card, "name"),
    appearance: text(card, "appearance"),
    persona: text(card, "persona"),
    voice: field(card, "voice").value,
    player: field(card, "player").checked,
    attributes: Object.fromEntries(rows.map((row) => [text(row, "attribute"), text(row, "value")])),
    triggers: triggers.filter(({ when }) => when),
  };
}

function fill(parent: Element, values: Record<string, string>): void {
  for (const [name, value] of Object.entries(values)) field(parent, name).value = value;
}

function addItem(parent: Element, kind: string, values: Record<string, string> = {}): HTMLElement {
  const item = part(document.importNode($(`editor-${kind}`, "template").content, true), "li");
  fill(item, values);
  part(parent, `[data-list="${kind}"]`).append(item);
  return item;
}

/** The browser can point at a wrong field only if its subject is unfolded. */
function reveal({ target }: Event): void {
  if (target instanceof Element) target.closest("details")?.setAttribute("open", "");
}

/** "en_US-john-medium" reads "John (en-US, medium)". */
function voiceName(voice: string): string {
  const [, language, region, initial, rest, quality] = /^([a-z]+)_([A-Z]+)-(\w)(\w*)-(\w+)$/.exec(voice) ?? [];
  return initial ? `${initial.toUpperCase()}${rest} (${language}-${region}, ${quality})` : voice || "The usual voice";
}
