"""How the simulated world sounds: a rule for each layer, from its controls to its envelopes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from worldloom.model.sound.controls import SoundControls
from worldloom.model.sound.layers import LAYERS, WARBLE_RATE
from worldloom.model.sound.synthesiser import BANDS, Envelopes

Values = np.ndarray | float


class Moment:
    """One layer's controls, each as a column with a row for every grain."""

    def __init__(self, controls: SoundControls, row: int) -> None:
        self.level, self.age = controls.level[row, :, None], controls.age[row, :, None]
        self.pitch, size, self.side = controls.traits[row].T[..., None]
        self.size = (size + 1) / 2
        self.flutter, self.sway, self.swell, self.tide = controls.drifts[row].T[..., None]
        self.wet, self.snowy = controls.ground[row].T[..., None]

    def struck(self, decay: Values, delay: float = 0) -> np.ndarray:
        since = self.age - delay
        return np.exp(-np.abs(since) / decay) * (since > -1e-6)

    def arch(self, length: Values, delay: float = 0) -> np.ndarray:
        return np.sin(np.pi * ((self.age - delay) / length).clip(0, 1)) ** 2


@dataclass(frozen=True)
class Sound:
    """What a rule gives for one layer: its bands, its partial and its pan."""

    bands: Values = 0.0
    partial: Values = 0.0
    pan: Values = 0.0


def simulate(controls: SoundControls) -> Envelopes:
    shape = controls.age.shape
    bands, partial, pan = np.zeros((*shape, len(BANDS))), np.zeros((*shape, 1)), np.zeros((*shape, 1))
    for row, layer in enumerate(controls.layers):
        sound = RULES[LAYERS[layer].name](Moment(controls, row))
        bands[row], partial[row], pan[row] = sound.bands, sound.partial, sound.pan
    return Envelopes(bands, partial[..., 0], pan[..., 0])


def _hill(centre: Values, octaves: float) -> np.ndarray:
    """A spectrum whose bands add up to a mean square of 1."""
    shape = np.exp(-0.5 * (np.log2(BANDS / centre) / octaves) ** 2)
    return shape / np.linalg.norm(shape, axis=-1, keepdims=True)


def _wash(m: Moment) -> Sound:
    strength = 0.028 * 2 ** (0.2 * m.swell + 0.25 * m.tide)
    spectrum = _hill(2600 * 2 ** (0.2 * m.swell + 0.8 - m.level), 1.4) + 0.45 * m.level * _hill(300, 1.2)
    return Sound(strength * spectrum, pan=0.15 * m.tide)


def _patter(m: Moment) -> Sound:
    hit = m.size**2 * m.struck(0.004)
    return Sound(0.06 * hit * _hill(4500 * 2 ** (0.7 * m.pitch), 0.8), 0.03 * hit, 0.9 * m.side)


def _splashes(m: Moment) -> Sound:
    bands = 0.09 * m.size**3 * m.struck(0.009) * _hill(1800 * 2 ** (0.8 * m.pitch), 0.7)
    return Sound(bands, 0.04 * m.size**3 * m.struck(0.004), 0.8 * m.side)


def _thunder(m: Moment) -> Sound:
    storm = ((m.level - 0.82) / 0.18).clip(0, 1)
    roll = (1 - m.struck(0.15)) * m.struck(1.1) * 2 ** (0.6 * m.flutter + 0.6 * m.sway)
    return Sound(0.16 * storm * (0.3 + m.size) * roll * _hill(70 + 110 * m.struck(0.7), 1.0), pan=0.5 * m.side)


def _wind(howl: float, whistle: float) -> Callable[[Moment], Sound]:
    def rule(m: Moment) -> Sound:
        gust = 0.55 * m.swell + 0.45 * m.tide + 0.12 * m.sway
        body = _hill(220 * 2 ** (0.5 * gust), 1.1) + whistle * _hill(howl * 2 ** (0.55 * gust), 0.22)
        hiss = 0.14 * 2**gust * _hill(2500, 1.2)
        return Sound(0.026 * 2 ** (1.2 * gust + 0.1 * m.flutter) * (body + hiss), pan=0.4 * m.swell - 0.3 * m.tide)

    return rule


def _cricket(loudness: float, length: float, pan: float) -> Callable[[Moment], Sound]:
    def rule(m: Moment) -> Sound:
        trill = 0.5 - 0.5 * np.cos(2 * np.pi * 32 * m.age)
        chirp = np.sqrt(m.arch(length)) * trill * (0.7 + 0.3 * m.size)
        return Sound(partial=loudness * chirp * (0.9 + m.tide).clip(0.1, 1), pan=pan)

    return rule


def _hush(m: Moment) -> Sound:
    chorus = 0.002 * 2 ** (0.5 * m.flutter + 0.5 * m.tide) * _hill(4600, 0.15)
    return Sound(0.007 * 2 ** (0.4 * m.swell) * _hill(170, 1.2) + chorus)


def _owl(m: Moment) -> Sound:
    return Sound(partial=0.035 * m.size * (m.arch(0.3) + 0.8 * m.arch(0.7, 0.45)), pan=0.7 * m.side)


def _flow(m: Moment) -> Sound:
    gurgle = 0.5 * 2 ** (0.7 * m.flutter) * _hill(800 * 2 ** (0.5 * m.sway + 0.3 * m.flutter), 0.4)
    return Sound(0.015 * 2 ** (0.3 * m.swell + 0.2 * m.tide) * (_hill(1100, 1.3) + gurgle), pan=0.2 * m.swell)


def _bubbles(loudness: float, decay: float) -> Callable[[Moment], Sound]:
    def rule(m: Moment) -> Sound:
        ring = m.struck(decay * 2 ** (-0.5 * m.pitch)) * (1 - 0.7 * m.struck(0.003))
        return Sound(partial=loudness * (0.1 + m.size**2) * ring, pan=0.7 * m.side)

    return rule


def _roar(m: Moment) -> Sound:
    flames = 0.03 * 2 ** (0.5 * m.flutter + 0.4 * m.sway + 0.3 * m.swell) * _hill(130 * 2 ** (0.3 * m.sway), 1.0)
    return Sound(flames + 0.004 * 2 ** (m.sway + 0.5 * m.flutter) * _hill(4500, 1.0))


def _crackles(m: Moment) -> Sound:
    hit = m.size**4 * 2 ** (m.sway - 0.5) * m.struck(0.002)
    return Sound(0.09 * hit * _hill(4000 * 2 ** (0.7 * m.pitch), 1.0), 0.07 * hit, 0.5 * m.side)


def _pops(m: Moment) -> Sound:
    bands = 0.16 * m.size**2 * m.struck(0.006) * _hill(1900 * 2 ** (0.7 * m.pitch), 1.2)
    return Sound(bands, 0.14 * m.size**2 * m.struck(0.002), 0.4 * m.side)


def _leaves(m: Moment) -> Sound:
    breeze = 2 ** (0.6 * m.swell + 0.6 * m.tide)
    return Sound(0.005 * breeze * (_hill(250, 1.2) + 0.35 * breeze * _hill(3000, 1.0)), pan=0.3 * m.swell)


def _bird(loudness: float, longest: float) -> Callable[[Moment], Sound]:
    def rule(m: Moment) -> Sound:
        notes = np.sin(2 * np.pi * WARBLE_RATE * m.age).clip(0) ** 2
        song = np.sqrt(m.arch(longest * (0.35 + 0.65 * m.size)))
        return Sound(partial=loudness * notes * song * 2 ** (0.7 * m.tide), pan=0.8 * m.side)

    return rule


def _underfoot(m: Moment, weight: Values) -> np.ndarray:
    """Earth and grit, a splash in the rain, a crunch in snow."""
    heel = 0.13 * m.struck(0.018) * _hill(260 * 2 ** (0.3 * m.pitch), 1.1)
    grit = 0.045 * (m.struck(0.02) + 0.6 * m.arch(0.09, 0.04)) * _hill(2000 * 2 ** (0.4 * m.pitch), 1.1)
    splash = 0.1 * (0.4 * m.struck(0.02) + m.arch(0.12)) * _hill(3200, 0.9)
    crunch = 0.08 * (0.4 * m.struck(0.02) + m.arch(0.17) * 2 ** (0.6 * m.flutter)) * _hill(1200, 0.9)
    return weight * (heel + (1 - 0.7 * m.snowy) * grit + m.wet * splash + m.snowy * crunch)


def _step(m: Moment) -> Sound:
    weight = 0.7 + 0.3 * m.size
    return Sound(_underfoot(m, weight), 0.2 * weight * (1 - 0.5 * m.snowy) * m.struck(0.022), m.side)


def _take_off(m: Moment) -> Sound:
    rush = 0.07 * m.arch(0.3) * _hill(500 * 2 ** (7 * m.age.clip(0, 0.3)), 0.6)
    return Sound(_underfoot(m, 0.8) + rush, 0.16 * m.struck(0.05))


def _landing(m: Moment) -> Sound:
    settling = 0.04 * m.arch(0.16, 0.03) * _hill(900, 1.2)
    return Sound(_underfoot(m, 1.3) + settling, 0.36 * m.struck(0.045))


RULES: dict[str, Callable[[Moment], Sound]] = {
    "wash": _wash,
    "patter": _patter,
    "splashes": _splashes,
    "drips": _bubbles(0.04, 0.012),
    "thunder": _thunder,
    "gusts": _wind(howl=520, whistle=0.45),
    "hush": _hush,
    "near cricket": _cricket(0.035, 0.125, -0.5),
    "far cricket": _cricket(0.018, 0.22, 0.6),
    "owl": _owl,
    "flow": _flow,
    "small bubbles": _bubbles(0.06, 0.011),
    "large bubbles": _bubbles(0.08, 0.02),
    "roar": _roar,
    "crackles": _crackles,
    "pops": _pops,
    "cold wind": _wind(howl=850, whistle=0.7),
    "leaves": _leaves,
    "near bird": _bird(0.035, 0.9),
    "far bird": _bird(0.018, 0.7),
    "step": _step,
    "take-off": _take_off,
    "landing": _landing,
}
