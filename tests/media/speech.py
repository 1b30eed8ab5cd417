"""Recordings for tests, spoken by espeak-ng and converted by FFmpeg's own program."""

import functools
import subprocess

import numpy as np

from tests.stores import program
from worldloom.media.audio_files import decode_audio
from worldloom.media.utterances import Utterances


def run(name, *arguments, given=b""):
    return subprocess.run([program(name), *map(str, arguments)], input=given, capture_output=True, check=True).stdout


def ffmpeg(*arguments, given=b""):
    return run("ffmpeg", "-v", "error", *arguments, given=given)


@functools.cache
def spoken_wav(text, voice="en-us"):
    return run("espeak-ng", "-v", voice, "--stdout", text)


def spoken(text, rate=16_000, voice="en-us"):
    return decode_audio(spoken_wav(text, voice), rate)


def likeness(heard, said):
    """The correlation at the best delay."""
    size = 2 ** (len(heard) + len(said)).bit_length()
    products = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(said, size).conj())
    return products.max() / np.linalg.norm(heard) / np.linalg.norm(said)


def noise(count, level, slope=0.0, seed=0):
    """Its amplitude falls as frequency to the power `slope`: 0 is white, 0.5 pink and 1 brown."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=count))
    spectrum[: len(spectrum) // 1000] = 0  # below hearing
    samples = np.fft.irfft(spectrum / np.maximum(np.linspace(0, 1, len(spectrum)), 0.004) ** slope, count)
    return (level * samples / samples.std()).astype(np.float32)


def split_utterances(samples):
    """The utterances in a whole recording, mono at 16 kHz."""
    stream, padded = Utterances(16_000, 1), np.pad(samples, (0, -len(samples) % 320))
    return stream.feed((padded * 2**15).round().clip(-(2**15), 2**15 - 1).astype("<i2").tobytes()) + stream.flush()
