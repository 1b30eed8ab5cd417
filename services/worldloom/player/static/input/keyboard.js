// Moves are known by their place, so that WASD is the same four keys on every layout. Shortcuts go by their letter.

const KEYS = {
  KeyW: "KEY_FORWARD", KeyS: "KEY_BACK", KeyA: "KEY_LEFT", KeyD: "KEY_RIGHT", Space: "KEY_JUMP",
  ArrowUp: "KEY_LOOK_UP", ArrowDown: "KEY_LOOK_DOWN", ArrowLeft: "KEY_LOOK_LEFT", ArrowRight: "KEY_LOOK_RIGHT",
};
const TAKES_KEYS = "input, select, textarea, dialog";

// A layout in another script has the Latin letters printed in their usual places.
function nameOf({ key, code }) {
  if (/^[a-z]$/i.test(key)) return key.toUpperCase();
  return /^[\p{L}\p{M}]$/u.test(key) ? code.replace("Key", "") : key;
}

// A model's own button takes its key from any move or shortcut that has it.
export const bindKey = (code, button) => (KEYS[code] = button);

// A shortcut is a function, which gets a promise of the key's release.
export function listenToKeyboard(controls, shortcuts) {
  const releases = new Map();
  const releaseAll = () => {
    controls.releaseAll();
    for (const release of releases.values()) release();
  };
  addEventListener("keydown", (event) => {
    // Focus stays in a dialog for a moment after it has closed.
    const { code } = event, name = nameOf(event), target = event.target.closest("dialog:not([open])") ? document.body : event.target;
    if (event.ctrlKey || event.metaKey || event.altKey) return releaseAll(); // macOS sends no keyup under Command.
    if (target.closest(TAKES_KEYS) || (target.closest("button, a") && [" ", "Enter"].includes(name))) return;
    if (!(KEYS[code] || shortcuts[name])) return;
    event.preventDefault();
    if (KEYS[code]) controls.hold(code, [KEYS[code]]);
    else if (!event.repeat) shortcuts[name](new Promise((release) => releases.set(code, release)));
  });
  addEventListener("keyup", ({ code }) => {
    controls.hold(code, []);
    releases.get(code)?.();
  });
  // After each of these, the keyup would go elsewhere.
  for (const type of ["blur", "contextmenu", "visibilitychange"]) addEventListener(type, releaseAll);
  addEventListener("focusin", ({ target }) => target.closest(TAKES_KEYS) && releaseAll());
  // Space is to jump, and not to press again whichever button was last clicked. A dialog that the click opens
  // would give the focus back, so this comes first.
  const letGo = ({ detail, target }) => detail && !target.closest("dialog") && target.closest("button")?.blur();
  addEventListener("click", letGo, { capture: true });
}
