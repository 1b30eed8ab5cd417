"""Video that is encoded on a thread of its own, as it is beside a GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.stages.driver import decoded
from worldloom.contract import messages as m
from worldloom.contract.errors import StageError
from worldloom.stage_options import StageOptions
from worldloom.stages.decoder import video
from worldloom.stages.decoder.stage import DecoderStage
from worldloom.stages.tensors import pack
from worldloom.world.action import Action
from worldloom.world.settings import Settings


@pytest.fixture(scope="module")
def stage():
    return DecoderStage(StageOptions(threads=1))


def decode(stage, thread):
    stage.video_thread, settings = thread, stage.model.settings({})
    latents = torch.randn(stage.family.shapes(settings).latents, generator=torch.Generator().manual_seed(0))
    sound = m.Soundscape(0, (Action(forward=1),) * settings.chunk_length, ((),), ())
    list(stage.handle(m.OpenDecoder("world", 0, settings, "h264")))
    return stage.handle(m.Decode("world", 0, 0, pack(latents), sound=sound))


def test_the_feedback_waits_for_no_frame_and_the_replies_are_the_same(stage):
    *frames, feedback = decode(stage, None)
    with ThreadPoolExecutor(1) as thread:
        thread.submit((held := threading.Event()).wait, 60)
        replies = decode(stage, thread)
        first = next(replies)
        held.set()
        assert [first, *replies] == [feedback, *frames]


def test_a_failure_on_that_thread_fails_the_request_and_drops_the_session(stage, monkeypatch):
    monkeypatch.setattr(video.VideoEncoder, "compress", lambda *_: 1 / 0)
    with ThreadPoolExecutor(1) as thread, pytest.raises(StageError, match="ZeroDivisionError"):
        list(decode(stage, thread))
    assert stage.status().sessions == ()


def test_frames_that_are_encoded_in_slices_leave_at_once_and_show_the_same_picture(monkeypatch):
    monkeypatch.setattr(video, "open_nvenc", lambda *_: None)
    monkeypatch.setattr(video.os, "cpu_count", lambda: 8)
    ramp, settings = torch.linspace(-1, 1, 1280).expand(3, 3, 704, -1), Settings("", 704, 1280, 3)
    whole, sliced = (
        video.VideoEncoder(settings, "h264", device=torch.device(device)).encode(ramp, 0, False)
        for device in ("cpu", "cuda")
    )
    assert [packets[-1].data.count(b"\0\0\1") for packets in (whole, sliced)] == [1, 4]
    assert abs(decoded(sliced).astype(int) - decoded(whole)).mean() < 1
