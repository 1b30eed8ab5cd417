// The state in the top bar and, unless the world is live, over the picture.

import { $ } from "./dom.js";

export function showStatus({ label, title = "", text = "", live, busy, bad, action }) {
  $("state").textContent = label;
  $("state").className = live ? "live" : bad ? "bad" : "";
  $("veil").hidden = !title;
  $("veil-spinner").hidden = !busy;
  $("veil-title").textContent = title;
  $("veil-text").textContent = text;
  $("veil-action").hidden = !action;
  if (action) [$("veil-action").textContent, $("veil-action").onclick] = action;
  document.title = `${live ? $("title").textContent : label} · worldloom`;
  if (bad) document.exitPointerLock?.();
}
