// The first page: worlds to start, and worlds to resume.

import { create, fromJson } from "@bufbuild/protobuf";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { geometryOf } from "../src/browser/media/geometry.js";
import { whyUnplayable } from "../src/browser/status.js";
import type { Model } from "../src/gen/worldloom/v1/model_pb.js";
import { type Session, SessionSchema } from "../src/gen/worldloom/v1/session_pb.js";
import { DeliverySchema, Mode, Perspective } from "../src/gen/worldloom/v1/world_pb.js";
import { $, attempt, element, onClick, onPicture, openDialog, showControlsOf, store, stored } from "./dom.js";
import { type Picture, readPicture, thumbnail } from "./pictures.js";
import { call, type Example, pageOf, setUp } from "./site.js";
import { clock, explain, shortTitle, titleOf } from "./words.js";

const RETRY_SECONDS = 3;
const PAGE_SIZE = 24;
const QUALITIES = new Map([
  ["medium", create(DeliverySchema, { width: 640, height: 360, fps: 24 })],
  ["high", create(DeliverySchema, { width: 1280, height: 720, fps: 24 })],
]);

const worldOf = (example: Example) => fromJson(SessionSchema, example.world);

async function start(picture: Picture, title: string, world: Session): Promise<void> {
  const image = new Uint8Array(await picture.file.arrayBuffer());
  const session = { ...world, image, title: shortTitle(title), delivery: QUALITIES.get($("quality", "select").value) };
  const { name } = await call("createSession", { session, requestId: crypto.randomUUID() });
  store(name, thumbnail(picture.bitmap));
  location.assign(pageOf(name));
}

function cardFace(image: string | null, title: string, note: string): HTMLElement[] {
  const picture = image ? element("img", { src: image, alt: "" }) : element("span", { className: "blank" });
  return [picture, element("strong", {}, title), element("small", {}, note)];
}

function exampleCard(example: Example): HTMLElement {
  const { id, title, summary } = example;
  const image = `/examples/${id}`;
  const button = element("button", { id: `example-${id}`, className: "card" }, ...cardFace(image, title, summary));
  onClick(button, async () => start(await readPicture(await (await fetch(image)).blob()), title, worldOf(example)));
  return element("li", {}, button);
}

function savedCard(session: Session): HTMLElement {
  const { name, frameCount, updateTime } = session;
  const title = titleOf(session);
  const played =
    updateTime && timestampDate(updateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const note = `${clock(Number(frameCount) / geometryOf(session).delivered.fps)} long · ${played}`;
  const link = element("a", { className: "card", href: pageOf(name) }, ...cardFace(stored(name), title, note));
  const remove = element("button", { className: "remove", ariaLabel: `Delete ${title}`, title: "Delete" }, "×");
  const item = element("li", {}, link, remove);
  remove.onclick = () => {
    $("doomed").textContent = title;
    onClick($("delete", "button"), async () => {
      await call("deleteSession", { name });
      store(name, null);
      item.remove();
      $("deletion", "dialog").close();
    });
    openDialog("deletion");
  };
  return item;
}

async function listSaved(pageToken = ""): Promise<void> {
  const { sessions, nextPageToken } = await call("listSessions", { pageSize: PAGE_SIZE, pageToken });
  $("saved").append(...sessions.filter(({ mode }) => mode !== Mode.STEPPED).map(savedCard));
  $("more").hidden = !nextPageToken;
  onClick($("more", "button"), () => listSaved(nextPageToken));
}

async function offerCreation(file: File): Promise<void> {
  const picture = await readPicture(file);
  $("preview", "img").src = picture.url;
  openDialog("creation", () => {
    const { value, placeholder } = $("environment", "input");
    const perspective =
      $("perspective", "select").value === "third" ? Perspective.THIRD_PERSON : Perspective.FIRST_PERSON;
    const world = create(SessionSchema, { description: { environment: value.trim() || placeholder }, perspective });
    void attempt($("create", "button"), () => start(picture, value.trim() || file.name, world));
  });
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

export async function showGallery(): Promise<void> {
  $("notice").textContent = whyUnplayable();
  if (whyUnplayable()) return;
  try {
    const { examples } = await setUp();
    const [model] = (await call("listModels", {})).models;
    if (!model) throw new Error("the server has no model yet");
    describeModel(model);
    await listSaved();
    const playable = examples.filter((each) => model.capabilities?.perspectives.includes(worldOf(each).perspective));
    $("examples").append(...playable.map(exampleCard));
    onPicture($("file", "input"), offerCreation);
    $("content").hidden = false;
    const wanted = new URLSearchParams(location.hash.slice(1)).get("start");
    history.replaceState(null, "", "/"); // so that going back does not start another
    document.getElementById(`example-${wanted}`)?.click();
  } catch (error) {
    $("notice").textContent = `${explain(error)} Trying again…`;
    setTimeout(showGallery, RETRY_SECONDS * 1000);
  }
}
