// Steering with the mouse and with fingers.

const DEGREES_PER_PIXEL = 0.15, DEGREES_ACROSS = 90, DEAD_ZONE = 0.35;

// Calls `begin` with the press and a promise of its end, and then what it returns with each move.
export function onPress(element, begin) {
  element.addEventListener("contextmenu", (event) => event.preventDefault()); // A long touch opens one.
  element.addEventListener("pointerdown", (down) => {
    if (down.button || document.pointerLockElement) return;
    const pressed = new AbortController(), options = { signal: pressed.signal };
    const onMove = begin(down, new Promise((resolve) => (pressed.signal.onabort = resolve)));
    const own = (act) => (event) => event.pointerId === down.pointerId && act(event);
    if (typeof onMove === "function") addEventListener("pointermove", own(onMove), options);
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, own(() => pressed.abort()), options);
    addEventListener("blur", () => pressed.abort(), options);
  });
}

// A click takes the mouse until Esc. A finger drags, and so does a mouse that the browser will not hand over.
export function lookWithPointer(canvas, controls) {
  onPress(canvas, (last) => {
    if (last.pointerType === "mouse") canvas.requestPointerLock?.()?.catch(() => {});
    return (move) => {
      if (document.pointerLockElement) return;
      const scale = DEGREES_ACROSS / canvas.clientWidth;
      controls.look((move.clientX - last.clientX) * scale, (last.clientY - move.clientY) * scale);
      last = move;
    };
  });
  addEventListener("mousemove", ({ movementX, movementY }) => {
    if (document.pointerLockElement === canvas) controls.look(movementX * DEGREES_PER_PIXEL, -movementY * DEGREES_PER_PIXEL);
  });
}

export function steerWithStick(stick, controls, [left, right, up, down]) {
  const set = (x, y) => {
    stick.style.setProperty("--x", x);
    stick.style.setProperty("--y", y);
    const pushes = [[left, -x], [right, x], [up, -y], [down, y]];
    controls.hold(stick, pushes.filter(([, push]) => push > DEAD_ZONE).map(([key]) => key));
  };
  const move = ({ clientX, clientY }) => {
    const box = stick.getBoundingClientRect();
    const x = (2 * (clientX - box.x)) / box.width - 1, y = (2 * (clientY - box.y)) / box.height - 1;
    const reach = Math.max(1, Math.hypot(x, y));
    set(x / reach, y / reach);
  };
  onPress(stick, (press, released) => {
    move(press);
    released.then(() => set(0, 0));
    return move;
  });
}

export function holdWithButton(button, controls, key) {
  onPress(button, (_, released) => {
    controls.hold(button, [key]);
    released.then(() => controls.hold(button, []));
  });
}
