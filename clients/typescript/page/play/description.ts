// The description of the world that is being played: following it, and editing it.

import { clone, create } from "@bufbuild/protobuf";
import { StoryEntryKind, type WorldloomPlayer } from "../../src/browser/index.js";
import { type Subject, type WorldDescription, WorldDescriptionSchema } from "../../src/gen/worldloom/v1/story_pb.js";
import { $, onClick } from "../dom.js";
import { editWorld } from "../editor.js";
import type { FormerNames } from "../editor-form.js";
import { call } from "../site.js";

/** A token can neither read personas nor edit, so these are the gateway's own calls. */
export class LiveDescription {
  readonly #player: WorldloomPlayer;
  readonly #listeners: ((description: WorldDescription) => void)[] = [];
  #version = 0; // rises with each read, so that a slow reply cannot replace a later one

  constructor(player: WorldloomPlayer) {
    this.#player = player;
    player.addEventListener("attached", ({ detail }) => this.#announce(++this.#version, detail.description));
    player.addEventListener("notice", ({ detail: { kind } }) => {
      // A cut clears the scene's reference.
      if (kind.case === "told" && kind.value.kind === StoryEntryKind.CUT) void this.refresh();
    });
  }

  onChange(listener: (description: WorldDescription) => void): void {
    this.#listeners.push(listener);
  }

  /** If it fails, the server is away, and the next attach brings the description. */
  async refresh(): Promise<void> {
    const version = ++this.#version;
    await this.#read().then((description) => this.#announce(version, description), console.warn);
  }

  /** `onSave` is called once an edit is stored. */
  offerEditor(onSave: () => void): void {
    const button = $("edit", "button");
    button.hidden = false;
    $("editor").onclose = () => this.#player.resume("editor");
    onClick(button, async () => {
      const opened = await this.#read();
      const save = async (edited: WorldDescription, formerNames: FormerNames) => {
        const value = merge(opened, edited, await this.#read(), formerNames);
        const story = { kind: { case: "description", value } } as const;
        await call("steerSession", { name: this.#player.session, input: { case: "story", value: story } });
        this.#announce(++this.#version, value);
        onSave();
      };
      this.#player.pause("editor");
      editWorld({ heading: "Edit this world", action: "Save", description: opened, save });
    });
  }

  async #read(): Promise<WorldDescription> {
    return (await call("getSession", { name: this.#player.session })).description ?? create(WorldDescriptionSchema);
  }

  #announce(version: number, description = create(WorldDescriptionSchema)): void {
    if (version === this.#version) for (const listener of this.#listeners) listener(description);
  }
}

/** Return the edit, with what the world has changed since the editor was opened: references, and attributes. */
function merge(opened: WorldDescription, edited: WorldDescription, latest: WorldDescription, formerNames: FormerNames) {
  const merged = clone(WorldDescriptionSchema, edited);
  merged.reference = latest.reference;
  for (const subject of merged.subjects) {
    const isIt = ({ name }: Subject) => name === formerNames.get(subject.name);
    const [before, now] = [opened.subjects.find(isIt), latest.subjects.find(isIt)];
    if (!before || !now) continue;
    subject.reference = now.reference;
    for (const [name, value] of Object.entries(now.attributes)) {
      // The user's own change wins, and so does a removal.
      if (subject.attributes[name] === before.attributes[name]?.trim()) subject.attributes[name] = value;
    }
  }
  return merged;
}
