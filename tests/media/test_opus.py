import itertools
import json
import random
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.media.marks import PROVENANCE
from tests.media.speech import ffmpeg, likeness, noise, run, spoken
from worldloom.media.mp4 import Mp4Muxer
from worldloom.media.opus import PRE_ROLL, PRE_SKIP, OpusDecoder, OpusEncoder, decode_voice, encode_voice
from worldloom.world.errors import InputError

RUMBLE = np.stack([noise(96_000, 0.1, 1, seed) for seed in (1, 2)])
TONE = np.tile(0.3 * np.sin(np.arange(96_000, dtype=np.float32) / 20), (2, 1))


def decoded(packets):
    decoder = OpusDecoder()
    return np.concatenate([decoder.decode(data) for _, data in packets], 1)


def delay(heard, said):
    size = 2 ** (len(heard) + len(said)).bit_length()
    best = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(said, size).conj()).argmax()
    return (best + size // 2) % size - size // 2


@pytest.mark.parametrize("first", [0, 3000, 48_000 * 3600 * 100 + 959])
def test_packets_lie_on_the_worlds_grid_however_the_samples_are_cut(first):
    packets, encoder = OpusEncoder(first).encode(RUMBLE), OpusEncoder(first)
    cuts = [0, 0, *sorted(random.Random(0).choices(range(96_000), k=150)), 96_000]
    assert [each for a, b in itertools.pairwise(cuts) for each in encoder.encode(RUMBLE[:, a:b])] == packets
    assert [index for index, _ in packets] == list(range(first // 960, (first + 96_000) // 960))
    heard = decoded(packets)
    assert heard.dtype == np.float32 and heard.shape == (2, 960 * len(packets))
    for channel in (0, 1):
        assert delay(heard[channel], RUMBLE[channel]) == PRE_SKIP + first % 960
        assert likeness(heard[channel], RUMBLE[channel, : heard.shape[1] - PRE_SKIP - first % 960]) > 0.98


@pytest.mark.parametrize("said", [RUMBLE, TONE], ids=["rumble", "tone"])
def test_a_new_encoder_continues_a_running_decoder_without_a_click(said):
    unbroken = OpusEncoder(0).encode(said)

    def worst_error(packets, at):
        return np.abs(decoded(packets)[:, PRE_SKIP:] - said[:, :-PRE_SKIP])[:, 960 * (at - 1) : 960 * (at + 3)].max()

    def restored(at, pre_roll):
        first = 960 * at - pre_roll
        return unbroken[:at] + OpusEncoder(first).encode(said[:, first:])[pre_roll // 960 :]

    joins = (20, 37, 54, 71, 88)
    usual = max(worst_error(unbroken, at) for at in joins)
    assert max(worst_error(restored(at, PRE_ROLL), at) for at in joins) < 1.5 * usual
    assert max(worst_error(restored(at, 0), at) for at in joins) > 3 * usual  # So the measure does see a click.


@pytest.mark.parametrize("data", [b"", b"\x03", b"\xff" * 3])
def test_what_is_no_packet_is_refused(data):
    with pytest.raises(InputError, match="not an Opus packet"):
        OpusDecoder().decode(data)


def test_a_line_is_stored_small_and_comes_back_in_step():
    text = "have you brought me a gift?"
    data, said = encode_voice(spoken(text, 22_050), 22_050), spoken(text, 48_000)
    heard = decode_voice(data)
    assert data == encode_voice(spoken(text, 22_050), 22_050) and len(data) < 5000 * len(said) / 48_000
    assert abs(len(heard) - len(said)) <= 3 and abs(delay(heard, said)) <= 3 and likeness(heard, said) > 0.95
    assert decode_voice(encode_voice(np.zeros(0), 22_050)).shape == (0,)


@pytest.mark.parametrize(("first_packet", "skip"), [(0, 0), (3, 120), (2, 4080)])
def test_sound_and_picture_start_together_in_an_mp4(tmp_path, first_packet, skip):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 64, "yuv420p", Fraction(1, 16)
    encoder.options = {"tune": "zerolatency"}
    with Mp4Muxer(path := tmp_path / "clip.mp4", 64, 64, 16, PROVENANCE, sound=True, skip_samples=skip) as muxer:
        for _ in range(24):
            (packet,) = encoder.encode(av.VideoFrame.from_ndarray(np.zeros((96, 64), np.uint8), format="yuv420p"))
            muxer.add(bytes(packet), packet.is_keyframe)
        for _, data in OpusEncoder(0).encode(RUMBLE)[first_packet:]:
            muxer.add_sound(data)

    video, sound = json.loads(run("ffprobe", "-v", "error", "-show_streams", "-of", "json", path))["streams"]
    assert (sound["codec_name"], sound["sample_rate"], sound["channels"]) == ("aac", "48000", 2)
    assert (float(video["start_time"]), float(sound["start_time"]), video["nb_frames"]) == (0, 0, "24")
    heard = np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), np.float32)[::2]
    assert delay(heard, RUMBLE[0]) == -(960 * first_packet + skip)
