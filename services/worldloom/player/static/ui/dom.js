// Text reaches the page only as text nodes. The page's policy makes the browser refuse any string as HTML.

import { explain } from "./words.js";

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Hides each element for which the model has none of what its data-needs lists. "views" is a choice of perspective.
export function showControlsOf({ capabilities: { keys, perspectives } }) {
  const has = (need) => (need === "views" ? perspectives.length > 1 : keys.includes(need));
  for (const part of document.querySelectorAll("[data-needs]")) part.hidden = !part.dataset.needs.split(" ").some(has);
}

export function toast(text) {
  const note = element("p", {}, text);
  $("toasts").append(note);
  setTimeout(() => note.remove(), 7000);
}

// Runs work for a button, which cannot be pressed twice meanwhile. A failure is told where the user is looking.
export async function attempt(button, work) {
  const problem = button.closest("dialog")?.querySelector(".problem");
  problem?.replaceChildren();
  button.disabled = true;
  try {
    await work();
  } catch (error) {
    if (problem) problem.textContent = explain(error);
    else toast(explain(error));
  } finally {
    button.disabled = false;
  }
}

export function openDialog(dialog) {
  document.exitPointerLock?.();
  dialog.querySelector(".problem")?.replaceChildren();
  for (const button of dialog.querySelectorAll(".close")) button.onclick = () => dialog.close();
  dialog.showModal();
}

// Calls `take` with a file that is chosen in the input, or dropped or pasted anywhere on the page.
export function onPicture(input, take) {
  const offer = (event, file) => {
    if (!file) return;
    event.preventDefault();
    take(file).catch((error) => toast(explain(error)));
  };
  input.onchange = (event) => {
    offer(event, input.files[0]);
    input.value = "";
  };
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => offer(event, event.dataTransfer.files[0]));
  addEventListener("paste", (event) => offer(event, event.clipboardData.files[0]));
}

// Storage may be full or forbidden, and holds nothing that cannot be done without.
export function stored(key, value) {
  try {
    if (value === undefined) return localStorage.getItem(key);
    return value === null ? localStorage.removeItem(key) : localStorage.setItem(key, value);
  } catch {
    return null;
  }
}
