import itertools
import random

import numpy as np
import pytest

from tests.media.speech import likeness, noise, split_utterances, spoken
from worldloom.media.channels import Downmix
from worldloom.media.utterances import Utterances
from worldloom.world.errors import InputError

LINES = ("it starts to rain", "no", "my name is Ada, and I have brought you a leaf")


def pcm(samples, channels=1):
    return (np.repeat(samples, channels).clip(-1, 1) * 32767).astype("<i2").tobytes()


def conversation(rate, pause=1.0):
    return np.concatenate([part for line in LINES for part in (spoken(line, rate), np.zeros(int(pause * rate)))])


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (11_025, 2), (16_000, 1), (44_100, 2), (48_000, 1)])
def test_each_line_is_one_utterance_however_the_bytes_are_cut(rate, channels):
    data, chance = pcm(conversation(rate), channels), random.Random(rate)
    expected = Utterances(rate, channels).feed(data)
    assert [likeness(heard, spoken(line)) > 0.9 for heard, line in zip(expected, LINES, strict=True)] == [True] * 3
    for count in (3, 3000):
        stream, cuts = Utterances(rate, channels), sorted(chance.choices(range(len(data)), k=count))
        pieces = [data[start:end] for start, end in itertools.pairwise([0, *cuts, len(data)])]
        heard = [utterance for piece in pieces for utterance in stream.feed(piece)] + stream.flush()
        assert all(np.array_equal(*pair) and pair[0].dtype == np.float32 for pair in zip(heard, expected, strict=True))


@pytest.mark.parametrize(("gain", "level", "slope"), [(0.03, 0, 0), (1, 0.03, 0), (1, 0.02, 0.5), (1, 0.04, 1)])
def test_speech_is_found_when_faint_or_in_noise(gain, level, slope):
    said = gain * conversation(16_000)
    heard = split_utterances(said + noise(len(said), level, slope))
    assert [likeness(one, spoken(line)) > 0.7 for one, line in zip(heard, LINES, strict=True)] == [True] * 3


def test_an_utterance_ends_after_six_tenths_of_a_second_or_at_a_flush():
    said, stream = spoken(LINES[0]), Utterances(16_000, 1)
    said = said[: np.flatnonzero(np.abs(said) > 0.003)[-1]]
    assert stream.feed(pcm(said)) == stream.feed(pcm(np.zeros(8000))) == []
    assert len(stream.feed(pcm(np.zeros(2400)))) == 1
    assert stream.flush() == stream.feed(pcm(said)) == []
    (rest,) = stream.flush()
    assert likeness(rest, said) > 0.99 and stream.flush() == []


@pytest.mark.parametrize("shared", [0, 0.2])
def test_opposed_channels_do_not_cancel_even_under_a_hum_that_both_have(shared):
    said = conversation(16_000) / 2
    hum = shared * np.sin(2 * np.pi * 50 * np.arange(len(said)) / 16_000)
    heard = Utterances(16_000, 2).feed(pcm(np.stack([hum + said, hum - said], 1).ravel()))
    for one, line in zip(heard, LINES, strict=True):  # Differences leave the hum out of the comparison.
        assert max(likeness(sign * np.diff(one), np.diff(spoken(line))) for sign in (1, -1)) > 0.8


def test_two_speakers_on_a_channel_each_are_both_heard():
    left, right = spoken(LINES[2]), spoken("the bridge is closed to every one of you until the morning", voice="en")
    channels = np.stack([left, right[: len(left)]], 1)
    assert likeness(Downmix(2, 320).mix(channels), channels.mean(1)) > 0.99


@pytest.mark.parametrize("seconds", [30.3, 35])
def test_endless_speech_is_split_between_words_before_thirty_seconds_and_none_is_lost(seconds):
    said = np.tile(spoken(LINES[2])[:40_000], 14)[: int(seconds * 16_000)]
    first, second = split_utterances(said)
    assert 27 * 16_000 < len(first) <= 30 * 16_000 and np.abs(first[-160:]).max() < 0.01
    assert np.sum(first**2) + np.sum(second**2) == pytest.approx(np.sum(said**2), rel=1e-5)


TIME = np.arange(20 * 16_000) / 16_000
NOT_SPEECH = {
    "nothing": TIME[:0],
    "silence": 0 * TIME,
    "offset": 0 * TIME + 0.2,
    "hum": 0.3 * np.sin(2 * np.pi * 50 * TIME) + 0.1 * np.sin(2 * np.pi * 350 * TIME),
    "clicks": 0.9 * (np.arange(len(TIME)) % 5003 == 0),
    **{f"noise of slope {slope}": noise(len(TIME), 0.1, slope) for slope in (0, 0.5, 1)},
    "a fan that starts and stops": noise(len(TIME), 0.1, 0.5) * (abs(TIME - 10) < 4),
}


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_silence_and_steady_noise_give_nothing(name):
    stream = Utterances(16_000, 1)
    assert stream.feed(pcm(NOT_SPEECH[name])) == stream.flush() == split_utterances(NOT_SPEECH[name]) == []
    assert stream.only_noise == (name not in ("nothing", "silence", "offset"))


@pytest.mark.parametrize(("rate", "channels", "cause"), [(0, 1, "rate"), (10**6, 1, "rate"), (16_000, 0, "channels")])
def test_an_impossible_format_is_refused(rate, channels, cause):
    with pytest.raises(InputError, match=cause):
        Utterances(rate, channels)
