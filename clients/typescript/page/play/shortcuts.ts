// The page's own keys. Moves are the element's, and go by their place. Shortcuts go by their letter.

import { isForOthers, onKeysLost } from "../../src/browser/input/keyboard.js";

/** A layout in another script has the Latin letters printed in their usual places. */
function nameOf({ key, code }: KeyboardEvent): string {
  if (/^[a-z]$/i.test(key)) return key.toUpperCase();
  return /^[\p{L}\p{M}]$/u.test(key) ? code.replace("Key", "") : key;
}

/** Each shortcut gets a promise of its key's release. */
export function listenForShortcuts(shortcuts: Record<string, (released: Promise<void>) => unknown>): void {
  const releases = new Map<string, () => void>();
  addEventListener("keydown", (event) => {
    const shortcut = shortcuts[nameOf(event)];
    // The element has seen the key first, and has taken it if it is a move or one of the model's own buttons.
    if (!shortcut || event.defaultPrevented || isForOthers(event)) return;
    event.preventDefault();
    if (!event.repeat) shortcut(new Promise((release) => releases.set(event.code, release)));
  });
  addEventListener("keyup", ({ code }) => releases.get(code)?.());
  onKeysLost(() => {
    for (const release of releases.values()) release();
  });
  // Space is to jump, and not to press again whichever button was last clicked. A dialog that the click opens
  // would give the focus back, so this comes first.
  const letGo = (event: MouseEvent) => {
    const [target] = event.composedPath();
    if (event.detail && target instanceof Element && !target.closest("dialog")) target.closest("button")?.blur();
  };
  addEventListener("click", letGo, { capture: true });
  // A dialog that was opened from the keyboard gives the focus back too. Tab still goes on from that button.
  addEventListener("focusin", ({ target, relatedTarget }) => {
    const fromDialog = relatedTarget instanceof Element && relatedTarget.closest("dialog:not([open])");
    if (fromDialog && target instanceof HTMLButtonElement && !target.closest("dialog")) target.blur();
  });
}
