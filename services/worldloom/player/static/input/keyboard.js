// Keys are known by their place, so that WASD is the same four keys on every layout.

const KEYS = {
  KeyW: "KEY_FORWARD", KeyS: "KEY_BACK", KeyA: "KEY_LEFT", KeyD: "KEY_RIGHT", Space: "KEY_JUMP",
  ArrowUp: "KEY_LOOK_UP", ArrowDown: "KEY_LOOK_DOWN", ArrowLeft: "KEY_LOOK_LEFT", ArrowRight: "KEY_LOOK_RIGHT",
};
const TAKES_KEYS = "input, select, textarea, dialog";

// A shortcut is a function, which gets a promise of the key's release.
export function listenToKeyboard(controls, shortcuts) {
  const releases = new Map();
  const releaseAll = () => {
    controls.releaseAll();
    for (const release of releases.values()) release();
  };
  addEventListener("keydown", (event) => {
    // Focus stays in a dialog for a moment after it has closed.
    const { code } = event, target = event.target.closest("dialog:not([open])") ? document.body : event.target;
    if (event.ctrlKey || event.metaKey || event.altKey) return releaseAll(); // macOS sends no keyup under Command.
    if (target.closest(TAKES_KEYS) || (target.closest("button, a") && ["Space", "Enter"].includes(code))) return;
    if (!(KEYS[code] || shortcuts[code])) return;
    event.preventDefault();
    if (KEYS[code]) controls.hold(code, [KEYS[code]]);
    else if (!event.repeat) shortcuts[code](new Promise((release) => releases.set(code, release)));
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
