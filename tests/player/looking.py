"""Records the picture that the player sees, whichever canvas holds it, and measures how far it has slid."""

import base64

import numpy as np

WIDTH, HEIGHT = 512, 16
DEGREES_PER_PIXEL = 90 / WIDTH  # for pocket

# It records just after each animation frame, and so keeps what was painted. Inputs are timed by the browser.
RECORD = f"""() => {{
  const small = new OffscreenCanvas({WIDTH}, {HEIGHT}).getContext("2d", {{ willReadFrequently: true }});
  const painted = new MessageChannel();
  Object.assign(window, {{ seen: [], inputs: [] }});
  painted.port1.onmessage = () => {{
    const top = [...stage.shadowRoot.querySelectorAll("canvas")].findLast((canvas) => canvas.checkVisibility());
    small.drawImage(top, 0, 0, {WIDTH}, {HEIGHT});
    const red = small.getImageData(0, 0, {WIDTH}, {HEIGHT}).data.filter((_, index) => index % 4 === 0);
    seen.push({{ time: performance.now(), red: btoa(String.fromCharCode(...red)) }});
    requestAnimationFrame(() => painted.port2.postMessage(0));
  }};
  painted.port2.postMessage(0);
  for (const type of ["keydown", "pointermove"]) addEventListener(type, (event) => inputs.push(event.timeStamp), true);
}}"""


def record(page):
    page.evaluate(RECORD)
    page.until(lambda: page.evaluate("seen.length"))


def take(page):
    """What has been recorded since the last call, from the last picture of that call on: times in ms, and pictures."""
    seen = page.evaluate("[...seen.splice(0, seen.length - 1), seen[0]]")
    pictures = [np.frombuffer(base64.b64decode(each["red"]), np.uint8).reshape(HEIGHT, WIDTH) for each in seen]
    return np.array([each["time"] for each in seen]), np.array(pictures, np.int16)


def turns(pictures):
    """Degrees to the right that each picture has turned since the first, by their middles."""
    reach, pixels, anchor, base = WIDTH // 4, [], pictures[0], 0
    for picture in pictures:
        windows = np.lib.stride_tricks.sliding_window_view(anchor, WIDTH - 2 * reach, axis=1)
        moved = np.abs(windows - picture[:, None, reach:-reach]).sum((0, 2)).argmin() - reach
        pixels.append(base + moved)
        if abs(moved) > reach / 4:  # Against one anchor for a while, so that rounding does not add up.
            anchor, base = picture, base + moved
    return np.array(pixels) * DEGREES_PER_PIXEL


def shifted(page):
    return page.is_visible("#shifted")


def settles(page):
    """Waits until the page has shown the real frames, unshifted, for longer than a chunk."""
    since = [len(page.times())]

    def settled():
        if shifted(page):
            since[0] = len(page.times())
        return len(page.times()) > since[0] + 20

    page.until(settled)


def drag(page, degrees, steps=12):
    """With the mouse that the page has taken."""
    page.mouse_x += degrees / 0.15
    page.mouse.move(page.mouse_x, 250, steps=steps)


def take_mouse(page):
    page.mouse_x = 100
    page.mouse.click(page.mouse_x, 250)
    page.until(lambda: page.evaluate("Boolean(document.pointerLockElement)"))
