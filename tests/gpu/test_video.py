"""NVENC where it opens, and x264 where it does not. x264 stands in for a card that has an encoder."""

import dataclasses
import logging

import av
import pytest
import torch

from worldloom.families.worldplay2.family import DEFAULTS
from worldloom.stages.decoder import nvenc
from worldloom.stages.decoder.video import VideoEncoder

SETTINGS = dataclasses.replace(DEFAULTS["fast"], height=192, width=192)
GPU = torch.device("cuda", 0)
PROMPT = {"tune": "zerolatency", "forced-idr": "1", "x264-params": "repeat-headers=1"}


@pytest.fixture(autouse=True)
def untried(monkeypatch, caplog):
    monkeypatch.setattr(nvenc, "_trials", {})
    caplog.set_level(logging.INFO)


def stand_in(monkeypatch, options):
    monkeypatch.setattr(nvenc, "ENCODER", "libx264")
    monkeypatch.setattr(nvenc, "OPTIONS", options)
    return nvenc.open_nvenc(VideoEncoder(SETTINGS, "h264")._lossy, 0, SETTINGS)


def test_a_gpu_gives_a_stream_with_or_without_an_encoder(caplog):
    encoder = VideoEncoder(SETTINGS, "h264", device=GPU)
    packets = encoder.encode(torch.rand(3, 4, 192, 192), 0, True)
    assert (encoder._context.name == "libx264") == ("NVENC does not" in caplog.text)
    viewer = av.CodecContext.create("h264", "r")
    assert sum(len(viewer.decode(av.Packet(packet.data))) for packet in packets) == 4


@pytest.mark.parametrize("name", nvenc.OPTIONS)
def test_ffmpeg_reads_each_option(name):
    def refusal(options):
        try:
            VideoEncoder(SETTINGS, "h264")._lossy(nvenc.ENCODER, options).open()
        except av.FFmpegError as error:
            return type(error)

    # Options are parsed before the card is looked for. An unknown name would be ignored, whatever its value.
    assert refusal(nvenc.OPTIONS) == refusal({}) != refusal(nvenc.OPTIONS | {name: "nonsense"})


def test_an_encoder_that_passes_its_trial_is_used_afresh(monkeypatch):
    context = stand_in(monkeypatch, PROMPT)
    (packet,) = context.encode(av.VideoFrame(192, 192, "yuv420p"))
    assert packet.is_keyframe


@pytest.mark.parametrize("fault", [{"tune": "film"}, {"flags": "+global_header", "x264-params": "repeat-headers=0"}])
def test_one_that_delays_frames_or_omits_headers_is_not(monkeypatch, caplog, fault):
    assert stand_in(monkeypatch, PROMPT | fault) is None
    assert stand_in(monkeypatch, PROMPT | fault) is None
    assert caplog.text.count("NVENC does not") == 1
