import av
import numpy as np
import torch

from tests.stages.driver import decoded
from worldloom.families.worldplay2.family import DEFAULTS
from worldloom.model.pictures import to_bytes
from worldloom.stages.decoder.video import VideoEncoder
from worldloom.world.settings import Settings

SETTINGS = Settings(**vars(DEFAULTS["fast"]) | {"height": 64, "width": 128})
NOISE = torch.rand(3, 32, 64, 128, generator=torch.Generator().manual_seed(0)) * 2 - 1


def test_lossless_is_lossless():
    assert np.array_equal(decoded(VideoEncoder(SETTINGS, "h264_lossless").encode(NOISE, 0, False)), to_bytes(NOISE))


def test_the_stream_suits_webrtc_and_keeps_its_colours():
    frames = torch.tensor([0.8, -0.6, 0.1]).view(3, 1, 1, 1).expand(3, 2, 64, 128)
    packets = VideoEncoder(SETTINGS, "h264").encode(frames, 0, False)
    context = av.CodecContext.create("h264", "r")
    context.decode(av.Packet(packets[0].data))
    assert context.profile == "Constrained Baseline"
    assert np.abs(decoded(packets).astype(int) - to_bytes(frames)).max() <= 3


def test_the_bitrate_follows_a_request():
    encoder = VideoEncoder(SETTINGS, "h264")
    for start, bitrate in ((0, 600_000), (32, 150_000)):
        encoder.set_bitrate(bitrate)
        packets = encoder.encode(NOISE, start, False)
        assert packets[0].key_frame
        assert 0.6 < sum(len(packet.data) for packet in packets) * 8 / 2 / bitrate < 1.3
