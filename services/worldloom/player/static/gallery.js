// The first page: worlds to start, and worlds to resume.

import { readPicture, thumbnail } from "./media/pictures.js";
import { $, attempt, element, onPicture, openDialog, showControlsOf, stored } from "./ui/dom.js";
import { clock, explain, shortTitle, titleOf, whyUnplayable } from "./ui/words.js";
import { Api } from "./wire/api.js";

const RETRY_SECONDS = 3, PAGE_SIZE = 24;
const QUALITIES = { generated: undefined, medium: { width: 640, height: 360, fps: 24 }, high: { width: 1280, height: 720, fps: 24 } };

const pageOf = (name) => `/play#world=${name.split("/")[1]}`;

async function start(api, picture, title, world) {
  const session = { image: picture.bytes, title: shortTitle(title), delivery: QUALITIES[$("quality").value], ...world };
  const { name } = await api.call("CreateSession", { session, requestId: crypto.randomUUID() });
  stored(name, thumbnail(picture.bitmap));
  location.assign(pageOf(name));
}

function card(tag, properties, image, title, note) {
  const picture = image ? element("img", { src: image, alt: "" }) : element("span", { className: "blank" });
  return element(tag, { className: "card", ...properties }, picture, element("strong", {}, title), element("small", {}, note));
}

function exampleCard(api, { id, title, summary, description, perspective }) {
  const button = card("button", { id: `example-${id}` }, `/examples/${id}`, title, summary);
  button.onclick = () => attempt(button, async () => {
    const picture = await readPicture(await (await fetch(`/examples/${id}`)).blob());
    await start(api, picture, title, { description, perspective });
  });
  return element("li", {}, button);
}

function savedCard(api, session) {
  const { name, frameCount, delivery, settings, updateTime } = session, title = titleOf(session);
  const played = new Date(updateTime.seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const note = `${clock(frameCount / (delivery?.fps || settings.fps))} long · ${played}`;
  const remove = element("button", { className: "remove", ariaLabel: `Delete ${title}`, title: "Delete" }, "×");
  const item = element("li", {}, card("a", { href: pageOf(name) }, stored(name), title, note), remove);
  remove.onclick = () => {
    $("doomed").textContent = title;
    $("delete").onclick = () => attempt($("delete"), async () => {
      await api.call("DeleteSession", { name });
      stored(name, null);
      item.remove();
      $("deletion").close();
    });
    openDialog($("deletion"));
  };
  return item;
}

async function listSaved(api, pageToken) {
  const { sessions, nextPageToken } = await api.call("ListSessions", { pageSize: PAGE_SIZE, pageToken });
  $("saved").append(...sessions.filter(({ mode }) => mode !== "MODE_STEPPED").map((one) => savedCard(api, one)));
  $("more").hidden = !nextPageToken;
  $("more").onclick = () => attempt($("more"), () => listSaved(api, nextPageToken));
}

function acceptPictures(api) {
  onPicture($("file"), async (file) => {
    const picture = await readPicture(file);
    $("preview").src = picture.url;
    $("creation").querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      const environment = $("environment").value.trim() || $("environment").placeholder;
      const world = { description: { environment }, perspective: $("perspective").value };
      attempt($("create"), () => start(api, picture, $("environment").value.trim() || file.name, world));
    };
    openDialog($("creation"));
  });
}

function describeModel(model) {
  for (const note of document.querySelectorAll(".about-model")) note.textContent = model.description;
  showControlsOf(model);
  $("perspective").value = model.capabilities.perspectives[0];
  const size = model.variants[0].defaults;
  $("quality").options[0].textContent = `As generated: ${size.width}×${size.height}, ${size.fps} fps`;
  $("quality").value = stored("quality") in QUALITIES ? stored("quality") : "generated";
  $("quality").onchange = () => stored("quality", $("quality").value);
}

async function main() {
  $("notice").textContent = whyUnplayable();
  if (whyUnplayable()) return;
  try {
    const api = await Api.open();
    const [model] = (await api.call("ListModels")).models;
    describeModel(model);
    await listSaved(api);
    const playable = api.setup.examples.filter(({ perspective }) => model.capabilities.perspectives.includes(perspective));
    $("examples").append(...playable.map((example) => exampleCard(api, example)));
    acceptPictures(api);
    $("content").hidden = false;
    const wanted = new URLSearchParams(location.hash.slice(1)).get("start");
    history.replaceState(null, "", "/"); // so that going back does not start another
    $(`example-${wanted}`)?.click();
  } catch (error) {
    $("notice").textContent = `${explain(error)} Trying again…`;
    setTimeout(main, RETRY_SECONDS * 1000);
  }
}

addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
main();
