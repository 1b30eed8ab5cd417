"""The page as its user sees it."""

import time

import numpy as np
from playwright.sync_api import expect

from tests.end_to_end.servers import Server
from worldloom import v1

PATIENCE = 120  # seconds, for a machine that is busy
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x onerror=alert(1)> & 雨"

# Keeps every picture that is drawn and every sound that is started, so that no test depends on when it looks.
RECORDER = """
window.drawn = [];
window.sounds = [];
const times = [], { decode } = AudioDecoder.prototype, { start } = AudioBufferSourceNode.prototype;
const { getChannelData } = AudioBuffer.prototype;
AudioDecoder.prototype.decode = function (packet) {
  times.push(packet.timestamp / 1e6);
  decode.call(this, packet);
};
AudioBufferSourceNode.prototype.start = function (when) {
  const { buffer, context } = this;
  sounds.push({ when, buffer, context, time: times[buffer.number] });
  start.call(this, when);
};
let buffers = 0;
AudioBuffer.prototype.getChannelData = function (channel) {
  this.number ??= buffers++;
  return getChannelData.call(this, channel);
};
// How far a picture is behind the sound that is being heard.
function lagOf(time) {
  const now = sounds[0]?.context.getOutputTimestamp().contextTime, heard = sounds.findLast(({ when }) => when <= now);
  return heard && now - heard.when < 0.02 ? heard.time - time : null;
}
const draw = CanvasRenderingContext2D.prototype.drawImage;
CanvasRenderingContext2D.prototype.drawImage = function (picture, ...rest) {
  draw.call(this, picture, ...rest);
  if (this.canvas.id !== "screen") return;
  const small = new OffscreenCanvas(128, 64).getContext("2d");
  small.drawImage(this.canvas, 0, 0, 128, 64);
  const time = picture.timestamp / 1e6;
  drawn.push({ time, lag: lagOf(time), pixels: small.getImageData(0, 0, 128, 64).data });
};
"""


class Player(Server):
    """`worldloom play`."""

    def __init__(self, folder, *flags):
        super().__init__(folder, "play", "--no-open", *flags)
        self.url = f"http://{self.address}/"


class Page:
    def __init__(self, context, url, also):
        self.context, self.faults, self.controls = context, [], []
        context.set_default_timeout(PATIENCE * 1000)
        context.add_init_script(RECORDER)
        self.tab = context.new_page()
        own = ("/".join(url.split("/")[:3]), "blob:", "data:", also)
        self.tab.on("pageerror", lambda error: self.faults.append(error.stack))
        self.tab.on("request", lambda request: request.url.startswith(own) or self.faults.append(request.url))
        self.tab.on("console", lambda note: "Content Security Policy" in note.text and self.faults.append(note.text))
        self.tab.on("websocket", lambda socket: socket.url.endswith("/Play") and socket.on("framesent", self._sent))
        self.tab.goto(url)

    def _sent(self, data):
        if (request := v1.PlayRequest.FromString(data)).HasField("controls"):
            self.controls.append(request.controls)

    def start(self, example):
        self.tab.click(f"#example-{example}")
        self.plays()
        return self

    def start_from(self, image, text=""):
        self.tab.wait_for_selector("#drop")
        self.tab.set_input_files("#file", image)
        self.tab.fill("#environment", text)
        self.tab.click("#create")
        self.plays()
        return self

    def holds(self, *keys):
        self.until(lambda: self.controls and set(map(v1.Key.Name, self.controls[-1].keys)) == set(keys))

    def comes_to_rest(self):
        """For longer than a chunk."""
        self.until(lambda: len(self.times()) >= 20)
        self.until(lambda: shift(self.picture(-2), self.picture()) == shift(self.picture(-20), self.picture()) == 0)

    def __getattr__(self, name):
        return getattr(self.tab, name)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline and not self.faults, (self.faults, self.tab.inner_text("body"))
            self.tab.wait_for_timeout(100)
        return result

    def says(self, selector, text):
        """Of the first match, in this document or one that replaces it."""
        try:
            expect(self.tab.locator(selector).first).to_contain_text(text, timeout=PATIENCE * 1000)
        except AssertionError as error:
            error.add_note(f"{self.faults} The page says: {self.tab.inner_text('body')!r}")
            raise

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

    def use(self, tool):
        """Press the top bar's button with this id, through the menu if the screen is narrow."""
        if self.tab.is_visible("#more-tools") and tool != "pause":
            self.tab.click("#more-tools")
        self.tab.click(f"#{tool}")

    def write(self, text):
        self.tab.keyboard.press("Enter")
        self.tab.keyboard.type(text)
        self.tab.keyboard.press("Enter")


def shift(before, after):
    return min(range(-30, 31), key=lambda by: np.abs(np.roll(before, by, 1) - after)[:, 30:-30].mean())
