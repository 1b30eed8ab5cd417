"""A wrong matrix or range at either end moves these colours by ten levels or more."""

import av
import numpy as np
import pytest
import torch

from tests.inputs.samples import SETTINGS
from tests.media.marks import PROVENANCE
from worldloom.client import Frame, Packet
from worldloom.client.decoding import FrameDecoder
from worldloom.rendering.video_file import video_file
from worldloom.stages.decoder.video import VideoEncoder

COLOURS = np.array([[230, 20, 20], [20, 230, 20], [20, 20, 230], [240, 240, 240]], np.uint8)
BARS = COLOURS[None].repeat(64, 0).repeat(32, 1)


@pytest.mark.parametrize(("codec", "tolerance"), [("h264", 4), ("h264_lossless", 0)])
def test_the_sdk_gets_the_colours_that_the_server_encoded(codec, tolerance):
    frames = (torch.from_numpy(BARS).permute(2, 0, 1)[:, None] + 0.5) / 127.5 - 1
    (sent,) = VideoEncoder(SETTINGS, codec).encode(frames, 0, key_frame=True)
    packet = Packet(index=0, chunk=0, timestamp=0, input_sequence=0, key_frame=True, data=sent.data)
    assert np.abs(FrameDecoder().decode(packet).pixels[32, 16::32] - COLOURS.astype(int)).max() <= tolerance


def test_a_rendered_file_declares_its_colours_and_keeps_them(tmp_path):
    with video_file(tmp_path / "a.mp4", 256, 128, 16, sound=False, provenance=PROVENANCE) as append:
        append(Frame(index=0, chunk=0, timestamp=0, input_sequence=0, pixels=BARS))
    with av.open(tmp_path / "a.mp4") as video:
        (frame,) = video.decode()
    assert (frame.colorspace, frame.color_range) == (1, 1)  # BT.709, limited
    assert np.abs(frame.to_ndarray(format="rgb24")[64, 32::64] - COLOURS.astype(int)).max() <= 4
