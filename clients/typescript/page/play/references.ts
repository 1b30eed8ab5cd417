// Pictures that the player adds: a reference, which stays as a chip until it is removed, or a cut.

import { StoryEntryKind, type WorldloomPlayer } from "../../src/browser/index.js";
import type { WorldDescription } from "../../src/gen/worldloom/v1/story_pb.js";
import { $, element, onPicture, openDialog } from "../dom.js";
import { readPicture } from "../pictures.js";
import { addChip } from "./chips.js";
import type { LiveDescription } from "./description.js";
import { line } from "./lines.js";
import type { Story } from "./story.js";

export class References {
  readonly #player: WorldloomPlayer;
  readonly #story: Story;
  readonly #description: LiveDescription;
  #chips: HTMLElement[] = [];

  constructor(player: WorldloomPlayer, story: Story, description: LiveDescription) {
    this.#player = player;
    this.#story = story;
    this.#description = description;
    description.onChange((changed) => this.#show(changed));
    $("attach").onclick = () => $("file").click();
    onPicture($("file", "input"), (file) => this.#offer(file));
  }

  #show({ reference, subjects }: WorldDescription): void {
    const choice = $("subject", "select");
    const all = [{ name: "", reference }, ...subjects];
    const option = (value: string) =>
      element("option", { value, selected: value === choice.value }, value || "The scene");
    choice.replaceChildren(...all.map(({ name }) => option(name)));
    for (const chip of this.#chips) chip.remove();
    this.#chips = all
      .filter((each) => each.reference)
      .map(({ name, reference: seen }) => {
        const removal = { label: "Remove the picture", run: () => this.#remove(name) };
        return addChip("reference", `${name || "Scene"}: ${seen}`, removal);
      });
  }

  async #remove(subject: string): Promise<void> {
    await this.#player.tell({ case: "reference", value: { subject } });
    await this.#description.refresh();
    this.#story.aside(`The picture of ${subject || "the scene"} is removed.`);
  }

  async #offer(chosen: File): Promise<void> {
    const { file, url } = await readPicture(chosen);
    $("preview", "img").src = url;
    openDialog("reference", async () => {
      $("reference", "dialog").close();
      const cut = $("use", "select").value === "cut";
      const subject = cut ? "" : $("subject", "select").value;
      const who = cut ? "Cut to" : `Picture of ${subject || "the scene"}`;
      const shown = line("own", who, element("img", { src: url, alt: chosen.name }));
      const draft = cut ? { kind: StoryEntryKind.CUT, subject, text: "" } : undefined;
      const sending = this.#player.sendPicture(file, { subject, cut });
      if (await this.#story.send(shown, sending, draft)) await this.#description.refresh();
    });
  }
}
