// The ways to start a world: from an example, or from the user's own picture.

import { create, fromJson } from "@bufbuild/protobuf";
import type { Model } from "../../src/gen/worldloom/v1/model_pb.js";
import { type Session, SessionSchema } from "../../src/gen/worldloom/v1/session_pb.js";
import { type WorldDescription, WorldDescriptionSchema } from "../../src/gen/worldloom/v1/story_pb.js";
import { DeliverySchema, Perspective } from "../../src/gen/worldloom/v1/world_pb.js";
import { $, attempt, element, onClick, onPicture, openDialog, showControlsOf, store, stored } from "../dom.js";
import { editWorld } from "../editor.js";
import { type Picture, readPicture } from "../pictures.js";
import type { Example } from "../site.js";
import { shortTitle } from "../words.js";
import { enterNew } from "../worlds.js";
import { icon } from "./card.js";
import { keepTrying } from "./retry.js";

const QUALITIES = new Map([
  ["medium", create(DeliverySchema, { width: 640, height: 360, fps: 24 })],
  ["high", create(DeliverySchema, { width: 1280, height: 720, fps: 24 })],
]);

const worldOf = (example: Example) => fromJson(SessionSchema, example.world);

export function offerStarting(model: Model, examples: Example[]): void {
  describeModel(model);
  const playable = examples.filter((each) => model.capabilities?.perspectives.includes(worldOf(each).perspective));
  $("examples").replaceChildren(...playable.map((each) => exampleCard(each, model)));
  onPicture($("file", "input"), (file) => offerCreation(file, model));
}

function start(source: Picture | Example, title: string, world: Session): Promise<void> {
  return enterNew("createSession", async () => {
    const { file } = "file" in source ? source : await pictureOf(source);
    const image = new Uint8Array(await file.arrayBuffer());
    const delivery = QUALITIES.get($("quality", "select").value);
    return { session: { ...world, image, title: shortTitle(title), delivery } };
  });
}

async function pictureOf({ id }: Example): Promise<Picture> {
  const response = await fetch(`/examples/${id}`).catch(() => undefined);
  if (!response?.ok) throw new Error("the server did not send this world's picture; try again");
  return readPicture(await response.blob());
}

function exampleCard(example: Example, model: Model): HTMLElement {
  const { id, title, summary } = example;
  const image = element("img", { alt: "" });
  const load = () => Object.assign(image, { src: `/examples/${id}` }).decode();
  void keepTrying(load, () => image.removeAttribute("src"));
  const button = element(
    "button",
    { id: `example-${id}` },
    element("span", { className: "picture" }, image),
    element("span", { className: "words" }, element("strong", {}, title), element("small", {}, summary)),
  );
  onClick(button, () => start(example, title, worldOf(example)));
  const edit = element("button", { id: `edit-${id}`, className: "copy" }, icon("edit"), "Edit a copy");
  edit.ariaLabel = `Edit a copy of ${title}`;
  edit.onclick = () =>
    editWorld({
      heading: `A copy of ${title}`,
      action: "Start",
      picture: `/examples/${id}`,
      description: worldOf(example).description,
      save: (description) => start(example, `Copy of ${title}`, described(worldOf(example), description, model)),
    });
  return element("li", { className: "card" }, button, edit);
}

async function offerCreation(file: File, model: Model): Promise<void> {
  const picture = await readPicture(file);
  const field = $("environment", "input");
  const typed = () => create(WorldDescriptionSchema, { environment: field.value.trim() });
  const begin = (description: WorldDescription) => {
    const third = $("perspective", "select").value === "third";
    const world = create(SessionSchema, { perspective: third ? Perspective.THIRD_PERSON : Perspective.FIRST_PERSON });
    const environment = description.environment || field.placeholder;
    return start(
      picture,
      description.environment || file.name,
      described(world, { ...description, environment }, model),
    );
  };
  $("preview", "img").src = picture.url;
  // The editor opens over this dialog, so that its Cancel leads back here.
  $("elaborate").onclick = () =>
    editWorld({ heading: "Your world", action: "Start", picture: picture.url, description: typed(), save: begin });
  openDialog("creation", () => attempt($("create", "button"), () => begin(typed())));
}

/** The player's own character is seen only in third person, so a world that has one starts in that. */
function described(world: Session, description: WorldDescription, { capabilities }: Model): Session {
  const third =
    description.subjects.some(({ player }) => player) && capabilities?.perspectives.includes(Perspective.THIRD_PERSON);
  return { ...world, description, perspective: third ? Perspective.THIRD_PERSON : world.perspective };
}

function describeModel(model: Model): void {
  for (const note of document.querySelectorAll(".about-model")) note.textContent = model.description;
  showControlsOf(model);
  $("perspective", "select").value =
    model.capabilities?.perspectives[0] === Perspective.THIRD_PERSON ? "third" : "first";
  const { width, height, fps } = model.variants[0]?.defaults ?? {};
  $("as-generated").textContent = `As generated: ${width}×${height}, ${fps} fps`;
  const quality = $("quality", "select");
  const chosen = stored("quality") ?? "";
  quality.value = QUALITIES.has(chosen) ? chosen : "generated";
  quality.onchange = () => store("quality", quality.value);
}
