"""A phone's HEIC photo in Display P3 gives the video that the same picture in sRGB gives."""

import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests.end_to_end.servers import IMAGE, worldloom
from tests.inputs.photos import in_p3, phone_photo, picture_of
from tests.stores import program
from worldloom.client import InputError

NAMES = ("photo.heic", "srgb.png", "unconverted.png")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, picture = tmp_path_factory.mktemp("photos"), Image.open(IMAGE).convert("RGB")
    (folder / "photo.heic").write_bytes(phone_photo(picture.resize((2304, 1152), Image.Resampling.NEAREST)))
    picture.save(folder / "srgb.png")
    picture_of(in_p3(picture)).save(folder / "unconverted.png")
    return folder


def run(name, *words):
    return subprocess.run([program(name), "-v", "error", *words], capture_output=True, check=True).stdout


def first_frame(path):
    """As another player shows it, in blocks of 8 by 8."""
    words = "-frames:v", "1", "-vf", "format=rgb24,scale=16:8:flags=area", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"
    return np.frombuffer(run("ffmpeg", "-i", path, *words), np.uint8).reshape(8, 16, 3).astype(int)


def assert_right(photo, srgb, unconverted):
    video, sound = json.loads(run("ffprobe", "-show_streams", "-of", "json", photo))["streams"]
    assert (video["codec_name"], video["pix_fmt"], video["color_space"]) == ("h264", "yuv420p", "bt709")
    assert (sound["codec_name"], sound["profile"], sound["channels"]) == ("aac", "LC", 2)
    assert np.abs(np.frombuffer(run("ffmpeg", "-i", photo, "-f", "f32le", "-"), np.float32)).max() > 0.05
    shown, wanted = first_frame(photo), first_frame(srgb)
    assert np.abs(shown - wanted).mean() < 1.5 and np.abs(first_frame(unconverted) - wanted).mean() > 3
    assert np.abs(shown - first_frame(IMAGE)).mean() < 4


def test_through_render(folder, server, tmp_path):
    script = {"perspective": "fps", "action": "w-8", "prompt1": "day", "prompt_event": "prompt1-8"}
    jobs = [script | {"image_path": str(folder / name), "output_name": name} for name in NAMES]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    worldloom("render", str(tmp_path / "jobs.json"), "--out", str(tmp_path), "--server", server.address, check=True)
    assert_right(*(tmp_path / f"{name}.mp4" for name in NAMES))


def test_through_the_sdk(folder, client, tmp_path):
    for name in NAMES:
        session = client.create_session(folder / name, "day", mode="stepped", seed=1)
        with client.play(session) as stream:
            stream.step("w-8")
        client.export_video(session, tmp_path / f"{name}.MP4")
    assert_right(*(tmp_path / f"{name}.MP4" for name in NAMES))


def test_a_file_is_not_exported_under_another_formats_name(client, tmp_path):
    session = client.create_session(IMAGE, "day", mode="stepped")
    for name in ("clip.gif", "clip.webm", "clip.mov", "clip.world"):
        with pytest.raises(InputError, match=r"must end in \.mp4"):
            client.export_video(session, tmp_path / name)
    with pytest.raises(InputError, match="use export_video"):
        client.export_session(session, tmp_path / "clip.mp4")
    assert not list(tmp_path.iterdir())
