"""The page as its user sees it."""

import time

import numpy as np

PATIENCE = 120  # seconds, for a machine that is busy

# Keeps every picture that is drawn on the screen, so that no test depends on when it looks.
RECORDER = """
window.drawn = [];
const draw = CanvasRenderingContext2D.prototype.drawImage;
CanvasRenderingContext2D.prototype.drawImage = function (picture, ...rest) {
  draw.call(this, picture, ...rest);
  if (this.canvas.id !== "screen") return;
  const small = new OffscreenCanvas(128, 64).getContext("2d");
  small.drawImage(this.canvas, 0, 0, 128, 64);
  drawn.push({ time: picture.timestamp / 1e6, pixels: small.getImageData(0, 0, 128, 64).data });
};
"""


class Page:
    def __init__(self, context, url):
        self.context, self.faults = context, []
        context.set_default_timeout(PATIENCE * 1000)
        context.add_init_script(RECORDER)
        self.tab = context.new_page()
        own = ("/".join(url.split("/")[:3]), "blob:", "data:")
        self.tab.on("pageerror", lambda error: self.faults.append(error.stack))
        self.tab.on("request", lambda request: request.url.startswith(own) or self.faults.append(request.url))
        self.tab.on("console", lambda note: "Content Security Policy" in note.text and self.faults.append(note.text))
        self.tab.goto(url)

    def __getattr__(self, name):
        return getattr(self.tab, name)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline and not self.faults, (self.faults, self.tab.inner_text("body"))
            self.tab.wait_for_timeout(100)
        return result

    def says(self, selector, text):
        self.until(lambda: text in self.tab.text_content(selector))

    def times(self):
        """In the world, of the pictures drawn so far."""
        return self.tab.evaluate("drawn.map(({ time }) => time)")

    def picture(self, index=-1):
        """As grey."""
        text = self.tab.evaluate("index => drawn.at(index).pixels.join()", index)
        return np.array(text.split(","), float).reshape(64, 128, 4)[..., :3].mean(-1)

    def plays(self, frames=8):
        self.tab.wait_for_url("**/play#*")
        before = len(self.times())
        self.until(lambda: len(self.times()) >= before + frames)

    def slides(self):
        """Pixels by which the picture next moves sideways, by more than noise. To the right is positive."""
        seen = len(self.times()) - 1

        def moved():
            nonlocal seen
            times = self.times()
            while seen + 1 < len(times):
                seen += 1
                # Frames far apart could match at any shift.
                close = 0 < times[seen] - times[seen - 1] < 0.4
                if close and abs(pixels := shift(self.picture(seen - 1), self.picture(seen))) >= 3:
                    return pixels
            return None

        return self.until(moved)

    def write(self, text):
        self.tab.keyboard.press("Enter")
        self.tab.keyboard.type(text)
        self.tab.keyboard.press("Enter")


def shift(before, after):
    return min(range(-30, 31), key=lambda by: np.abs(np.roll(before, by, 1) - after)[:, 30:-30].mean())
