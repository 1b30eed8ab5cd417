// Text reaches the page only as text nodes. The page's policy makes the browser refuse any string as HTML.

import { element } from "../src/browser/dom.js";
import type { Model } from "../src/gen/worldloom/v1/model_pb.js";
import { KeySchema } from "../src/gen/worldloom/v1/play_pb.js";
import { explain } from "./words.js";

export { element };

/** Return the element with this id. Give its `tag` to get its type. */
export function $(id: string): HTMLElement;
export function $<Tag extends keyof HTMLElementTagNameMap>(id: string, tag: Tag): HTMLElementTagNameMap[Tag];
export function $(id: string, tag = ""): HTMLElement {
  const found = document.querySelector<HTMLElement>(`${tag}#${id}`);
  if (!found) throw new Error(`the page has no ${tag}#${id}`);
  return found;
}

export const isPressed = (button: HTMLElement) => button.ariaPressed === "true";

export function setPressed(button: HTMLElement, pressed: boolean): void {
  button.ariaPressed = String(pressed);
}

/** Hide each element for which the model has none of what its data-needs lists. "views" is a choice of perspective. */
export function showControlsOf({ capabilities }: Model): void {
  const { keys = [], perspectives = [] } = capabilities ?? {};
  const names = keys.map((key) => KeySchema.value[key]?.name);
  const has = (need: string) => (need === "views" ? perspectives.length > 1 : names.includes(need));
  for (const part of document.querySelectorAll<HTMLElement>("[data-needs]")) {
    part.hidden = !part.dataset.needs?.split(" ").some(has);
  }
}

export function toast(text: string): void {
  const note = element("p", {}, text);
  $("toasts").append(note);
  setTimeout(() => note.remove(), 7000);
}

/** Run work for a button, which cannot be pressed twice meanwhile. A failure is told where the user is looking. */
export async function attempt(button: HTMLButtonElement, work: () => Promise<unknown>): Promise<void> {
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

export function onClick(button: HTMLButtonElement, work: () => Promise<unknown>): void {
  button.onclick = () => attempt(button, work);
}

/** Open the dialog with this id. `onSubmit` is for its form. */
export function openDialog(id: string, onSubmit?: () => void): void {
  const dialog = $(id, "dialog");
  document.exitPointerLock?.();
  dialog.querySelector(".problem")?.replaceChildren();
  for (const button of dialog.querySelectorAll<HTMLElement>(".close")) button.onclick = () => dialog.close();
  dialog.onsubmit = (event) => {
    event.preventDefault();
    onSubmit?.();
  };
  dialog.showModal();
}

/** Call `take` with a file that is chosen in the input, or dropped or pasted anywhere on the page. */
export function onPicture(input: HTMLInputElement, take: (file: File) => Promise<void>): void {
  const offer = (event: Event, file?: File) => {
    if (!file) return;
    event.preventDefault();
    if (input.closest("[inert]")) return;
    take(file).catch((error) => toast(explain(error)));
  };
  input.onchange = (event) => {
    offer(event, input.files?.[0]);
    input.value = "";
  };
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => offer(event, event.dataTransfer?.files[0]));
  addEventListener("paste", (event) => offer(event, event.clipboardData?.files[0]));
}

// Storage may be full or forbidden, and holds nothing that cannot be done without.
export function stored(key: string): string | null {
  try {
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

export function store(key: string, value: string | null): void {
  try {
    if (value === null) localStorage.removeItem(key);
    else localStorage.setItem(key, value);
  } catch (error) {
    console.warn(error);
  }
}
