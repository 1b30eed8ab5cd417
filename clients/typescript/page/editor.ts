// The dialog in which a world's description is written or edited.

import type { WorldDescription } from "../src/gen/worldloom/v1/story_pb.js";
import { $, attempt, openDialog } from "./dom.js";
import { DescriptionForm, type FormerNames } from "./editor-form.js";
import { call } from "./site.js";

export interface Edit {
  heading: string;
  /** The words on the button that saves. */
  action: string;
  /** The address of a picture to show above the fields. */
  picture?: string | undefined;
  description?: WorldDescription | undefined;
  /** The dialog closes when this resolves. If it rejects, the dialog shows why and keeps what was typed. */
  save(description: WorldDescription, formerNames: FormerNames): Promise<unknown>;
}

export function editWorld({ heading, action, picture, description, save }: Edit): void {
  const [dialog, cancel, submit] = [$("editor", "dialog"), $("editor-cancel"), $("editor-save", "button")];
  const form = new DescriptionForm($("editor-fields"), description);
  const untouched = JSON.stringify(form.read());
  $("editor-heading").textContent = heading;
  submit.textContent = action;
  $("editor-picture").hidden = !picture;
  if (picture) $("editor-picture", "img").src = picture;

  // One slip of Esc or Cancel must not throw away what was typed, so the first only asks.
  const ask = (asking: boolean) => {
    cancel.textContent = asking ? "Discard changes" : "Cancel";
    cancel.classList.toggle("danger", asking);
  };
  dialog.oncancel = cancel.onclick = (event: Event) => {
    event.preventDefault();
    if (submit.disabled) return;
    if (cancel.classList.contains("danger") || JSON.stringify(form.read()) === untouched) dialog.close();
    else ask(true);
  };
  dialog.oninput = () => ask(false);
  ask(false);

  openDialog("editor", () =>
    attempt(submit, async () => {
      await save(form.read(), form.formerNames());
      dialog.close();
    }),
  );
  $("editor-fields").scrollTop = 0;
  // A phone's keyboard would cover the form before it has been seen.
  if (matchMedia("(pointer: coarse)").matches) submit.focus();
  // Without the list, each character keeps the voice that it has.
  call("listModels", {}).then(({ models }) => form.offerVoices(models[0]?.capabilities?.voices ?? []), console.warn);
}
