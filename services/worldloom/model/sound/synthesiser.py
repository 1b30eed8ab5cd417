"""Envelopes become samples: overlapping grains of filtered noise and of partials. Nothing here is learned."""

from dataclasses import dataclass

import numpy as np

from worldloom.model.sound.controls import HOP, SoundControls
from worldloom.model.sound.cues import SAMPLE_RATE
from worldloom.model.sound.dice import roll
from worldloom.model.sound.layers import LAYERS, WARBLE_RATE

BANDS = np.concatenate([[100, 200, 300, 400], np.geomspace(500, 16_000, 20)])  # centres, in hertz
QUIETEST_PARTIAL = 1e-4  # taken off every partial, so that most grains need none
_GRAIN = 2 * HOP
_NOISE_STREAM = 0
_WINDOW = np.sin(np.pi * (np.arange(_GRAIN) + 0.5) / _GRAIN).astype(np.float32)
_FROM_CENTRE = ((np.arange(_GRAIN) - HOP) / SAMPLE_RATE).astype(np.float32)
_PITCHES = np.log([layer.pitch for layer in LAYERS])
_GLIDES, _WARBLES = np.array([(layer.glide, layer.warble) for layer in LAYERS]).T


def _band_shapes() -> np.ndarray:
    """Each band's power in each bin, such that a band at 1 gives samples with a mean square of 1."""
    hertz = np.fft.rfftfreq(_GRAIN, 1 / SAMPLE_RATE)
    edges = [0, *BANDS, 20_000]
    shapes = np.array([np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(len(BANDS))])
    return (shapes / shapes.sum(1, keepdims=True) * 0.75 * _GRAIN**2).astype(np.float32)


_BAND_SHAPES = _band_shapes()


@dataclass(frozen=True)
class Envelopes:
    """How each layer sounds in each grain at full level, with the axes (layer, grain)."""

    bands: np.ndarray  # (..., BANDS): root mean squares
    partial: np.ndarray  # amplitude
    pan: np.ndarray  # from -1, left, to 1


def synthesise(envelopes: Envelopes, controls: SoundControls, grains: np.ndarray, seed: int) -> np.ndarray:
    """Stereo, from the second grain's start to the last grain's middle."""
    angle = (envelopes.pan.clip(-1, 1) + 1) * np.pi / 4
    gains = (np.stack([np.cos(angle), np.sin(angle)]) * np.sqrt(2) * controls.level).astype(np.float32)
    sound = _noise(np.einsum("clg,lgb->cgb", gains**2, envelopes.bands**2), grains, seed)
    for row in range(len(controls.layers)):
        amplitude = envelopes.partial[row] - QUIETEST_PARTIAL
        heard = np.flatnonzero((amplitude > 0) & (controls.level[row] > 0))
        if len(heard):
            waves = _partial(controls.layers[row], controls.age[row, heard], controls.traits[row, heard, 0])
            sound[:, heard] += (gains[:, row, heard] * amplitude[heard])[..., None] * waves
    # tanh keeps the loudest moments within range, and is all but straight below them.
    return np.tanh(sound[:, 1:, :HOP] + sound[:, :-1, HOP:]).reshape(2, -1)


def _noise(powers: np.ndarray, grains: np.ndarray, seed: int) -> np.ndarray:
    bins = np.arange(HOP + 1)
    white = roll(seed, _NOISE_STREAM, grains[:, None] * len(bins) + bins).view(np.complex64).transpose(2, 0, 1)
    return np.fft.irfft(white * np.sqrt(powers.astype(np.float32) @ _BAND_SHAPES)).astype(np.float32) * _WINDOW


def _partial(layer: int, age: np.ndarray, trait: np.ndarray) -> np.ndarray:
    """Windowed grains. The phase counts from the pulse, so it is as precise after hours as at the start."""
    low, high = _PITCHES[layer]
    pitch = 2 * np.pi * np.exp(low + (high - low) * (trait.astype(float) + 1) / 2)
    glide, warble, swing = _GLIDES[layer], _WARBLES[layer], 2 * np.pi * WARBLE_RATE
    phase = pitch * (age + glide * age**2 / 2 + warble * np.sin(swing * age) / swing) % (2 * np.pi)
    speed = pitch * (1 + glide * age + warble * np.cos(swing * age))
    bend = pitch * (glide - warble * swing * np.sin(swing * age)) / 2
    phase, speed, bend = (each.astype(np.float32)[:, None] for each in (phase, speed, bend))
    waves = np.sin(phase + _FROM_CENTRE * (speed + _FROM_CENTRE * bend)) * _WINDOW**2
    waves[age == 0, :HOP] = 0  # A pulse strikes in the middle of its first grain, sharply.
    return waves
