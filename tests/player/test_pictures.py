"""Pictures that a visitor brings to the page."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.end_to_end.servers import IMAGE
from tests.inputs.photos import P3_PROFILE, in_p3, phone_photo, picture_of, saved
from worldloom import v1
from worldloom.cli.play import _given_example
from worldloom.inputs.pictures import decode_picture

PREVIEW = """async () => {
  const context = new OffscreenCanvas(2, 1).getContext("2d");
  await preview.decode();
  context.drawImage(preview, 0, 0, 2, 1);
  return Array.from(context.getImageData(0, 0, 2, 1).data);
}"""


@pytest.mark.parametrize("width", [64, 3000], ids=["sent as it is", "saved again"])
def test_a_drawing_on_a_clear_ground_is_shown_and_sent_on_white(player, open_page, width):
    drawing, ink = Image.new("RGBA", (width, 32)), np.array([[[150, 30, 30]]])
    drawing.paste(picture_of(in_p3(ink)).getpixel((0, 0)), (width // 2, 0, width, 32))
    page, held = open_page(player.url), []
    page.route("**/api/CreateSession", lambda route: held.append(route))
    page.wait_for_selector("#drop")
    file = {"name": "a.png", "mimeType": "image/png", "buffer": saved(drawing, "PNG", icc_profile=P3_PROFILE)}
    page.set_input_files("#file", file)
    page.click("#create")
    sent = v1.CreateSessionRequest.FromString(page.until(lambda: held)[0].request.post_data_buffer).session.image
    preview = page.evaluate(PREVIEW)
    held[0].abort()
    assert np.abs(decode_picture(sent)[5, [0, -1]] - np.array([[255] * 3, ink[0, 0]])).max() <= 3
    assert np.abs(np.array(preview) - [255, 255, 255, 255, *ink[0, 0], 255]).max() <= 4


def test_a_heic_photo_starts_a_world_in_a_browser_that_cannot_read_it(player, open_page, tmp_path):
    picture = Image.open(IMAGE).convert("RGB")
    (photo := tmp_path / "photo.heic").write_bytes(phone_photo(picture))
    page = open_page(player.url).start_from(photo)
    assert np.abs(page.picture(0) - np.mean(picture, -1)).mean() < 10

    (example,) = _given_example(photo, {"prompt": "day"})
    shown = Image.open(io.BytesIO(example.image), formats=["PNG", "JPEG"])
    assert np.abs(np.mean(shown, (0, 1)) - np.mean(picture, (0, 1))).max() < 2
