import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.stages.driver import decoded
from worldloom.contract import messages as m
from worldloom.media.opus import encode_voice
from worldloom.stage_options import StageOptions
from worldloom.stages.decoder.retiming import between
from worldloom.stages.decoder.soundtrack import with_voices
from worldloom.stages.decoder.stage import DecoderStage
from worldloom.stages.tensors import pack
from worldloom.world.clock import FrameClock, VideoFormat
from worldloom.world.story import Line


@pytest.fixture(scope="module")
def stage():
    return DecoderStage(StageOptions())


def play(stage, delivery, chunks=range(4), cut=None):
    """The packets and low-resolution latents of the last two chunks."""
    settings, replies = stage.model.settings({}), []
    list(stage.handle(m.OpenDecoder("w", 0, settings, "h264_lossless", chunks[0], delivery)))
    for chunk in chunks:
        latents = pack(torch.randn(16, 4, 8, 16, generator=torch.Generator().manual_seed(chunk)))
        replies += stage.handle(m.Decode("w", 0, chunk, latents, replay=chunk < chunks[-2], cut=chunk == cut))
    packets = [packet for reply in replies if isinstance(reply, m.Frames) for packet in reply.packets]
    return packets, [reply for reply in replies if isinstance(reply, m.Feedback)]


@pytest.mark.parametrize("delivery", [VideoFormat(320, 180, 24), VideoFormat(32, 48, 5)])
def test_delivery_leaves_memory_alone_and_restores_exactly(stage, delivery):
    packets, low_res = play(stage, delivery, range(5))
    assert low_res == play(stage, VideoFormat(), range(5))[1]
    clock = FrameClock(stage.model.settings({}), delivery.fps)
    assert [packet.frame for packet in packets] == list(range(clock.first_frame(3), clock.first_frame(5)))
    assert decoded(packets).shape[1:] == (delivery.height, delivery.width, 3)
    assert np.array_equal(decoded(play(stage, delivery, range(1, 5))[0]), decoded(packets))


def test_a_cut_holds_its_image_and_forgets_the_last_shot(stage):
    packets, low_res = play(stage, VideoFormat(), cut=2)
    frames = decoded(packets)
    assert [packet.frame for packet in packets] == list(range(29, 61))
    assert all(np.array_equal(frames[0], frame) for frame in frames[1:4])
    assert low_res == play(stage, VideoFormat(), range(2, 4))[1]


def test_a_frame_between_follows_a_pan_and_leaves_a_still_figure():
    texture = F.avg_pool2d(torch.randn(3, 70, 150, generator=torch.Generator().manual_seed(0)), 3, 1)

    def view(shift):
        picture = texture[:, shift // 3 :, shift:][:, :64, :128].clone()
        picture[:, 30:50, 56:72] = texture[:, :20, :16] + 0.5
        return picture

    earlier, truth, later = view(0), view(3), view(9)
    error, blended = (
        (made - truth).abs().mean() for made in (between(earlier, later, 1 / 3), earlier.lerp(later, 1 / 3))
    )
    assert error < blended / 4
    assert torch.allclose(between(earlier, later, 1 / 3)[:, 33:47, 59:69], truth[:, 33:47, 59:69], atol=1e-3)


def test_a_voice_is_mixed_in_at_its_time_however_the_sound_is_cut():
    tone = np.sin(np.arange(48_000) * 0.05).astype(np.float32) / 2
    lines = (Line("Troll", "hm", 0.5, encode_voice(tone, 48_000), start=0.25), Line("Imp", "?", 9, b"junk"))
    whole = with_voices(np.zeros((2, 48_000), np.float32), 0, lines)
    parts = [with_voices(np.zeros((2, 8000), np.float32), start, lines) for start in range(0, 48_000, 8000)]
    assert np.array_equal(np.concatenate(parts, 1), whole)
    assert not whole[:, :12_000].any() and not whole[:, 36_000:].any() and whole[:, 13_000:30_000].std() > 0.3
    assert np.abs(np.diff(whole[:, 20_000:])).max() < 0.04, "a line that is cut short fades"
