"""Cues become what the network reads: for each layer and grain, a level, the latest pulse and some slow chance.

A grain starts every HOP samples and knows only the cues up to its start, which is what makes the model causal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from worldloom.model.sound.cues import REACH, SAMPLE_RATE, SOUNDS, Cue, first_sample
from worldloom.model.sound.dice import roll
from worldloom.model.sound.layers import BODY, LAYERS
from worldloom.world.action import JUMP_FRAMES, Action, take_offs
from worldloom.world.geometry import WAN_GEOMETRY, Geometry

HOP = 240
GRAIN_RATE = SAMPLE_RATE // HOP
LONG_AGO = 100.0  # the age, in seconds, of a pulse that there never was
DRIFT_GRAINS = np.array([13, 83, 347, 1229])  # between the turning points of each drift; primes, so they never align
FADE_SECONDS, LONGEST_FADE = 1.0, 8  # the second in latent frames
STEPS_A_SECOND = 4
_SILENCE = Cue(Action(), ())
_SLOTS = np.array([round(layer.period * GRAIN_RATE) for layer in LAYERS])
_JITTERS = np.array([layer.jitter for layer in LAYERS])
_STREAMS = 2 + len(DRIFT_GRAINS)  # of dice, for each layer


@dataclass(frozen=True)
class SoundControls:
    """All but `layers` start with the axes (layer, grain)."""

    layers: np.ndarray  # indices into LAYERS of those that sound
    level: np.ndarray
    age: np.ndarray  # seconds since the latest pulse
    traits: np.ndarray  # (..., 3) from -1 to 1: that pulse's pitch, size and side
    drifts: np.ndarray  # (..., 4) from -1 to 1, the fastest first
    ground: np.ndarray  # (..., 2): how wet and how snowy it is


def controls(
    cues: Sequence[Cue],
    first_latent_frame: int,
    grains: np.ndarray,
    fps: int,
    seed: int,
    geometry: Geometry = WAN_GEOMETRY,
) -> SoundControls:
    """`grains` are consecutive, and start before the cues end. The time before the cues is silent."""
    first = first_latent_frame - REACH - 1
    cues = [*[_SILENCE] * (REACH + 1), *cues]
    starts = np.array([first_sample(first + index, fps, geometry) for index in range(len(cues) + 1)])
    frames = np.maximum(np.searchsorted(starts, grains * HOP, "right") - 1, REACH)
    shares = (grains * HOP - starts[frames]) / np.maximum(np.diff(starts), 1)[frames]
    latent_rate = fps / geometry.frames_per_latent
    levels = dict(zip(SOUNDS, _faded(cues, frames, shares.clip(0, 1), latent_rate).T, strict=True))

    ambient = np.array([i for i, layer in enumerate(LAYERS) if layer.sound != BODY and levels[layer.sound].any()], int)
    rows = list(zip(ambient, *_chance_pulses(ambient, grains, seed), strict=True))
    acted = _action_pulses([cue.action for cue in cues], first, fps, geometry)
    for index, layer in enumerate(LAYERS):
        if pulses := acted.get(layer.name):
            rows.append((index, *_latest(pulses, index, grains, frames + first, seed)))

    layers, shape = np.array([row[0] for row in rows], int), (len(rows), len(grains))
    age = np.reshape([row[1] for row in rows], shape)
    level = [levels.get(LAYERS[index].sound, ages < LONG_AGO) for index, ages in zip(layers, age, strict=True)]
    return SoundControls(
        layers=layers,
        level=np.reshape(level, shape).astype(float),
        age=age,
        traits=np.reshape([row[2] for row in rows], (*shape, 3)),
        drifts=_drifts(layers, grains, seed),
        ground=np.broadcast_to(np.stack([levels["rain"], levels["snow"]], -1), (*shape, 2)),
    )


def _faded(cues: Sequence[Cue], frames: np.ndarray, shares: np.ndarray, latent_rate: float) -> np.ndarray:
    """Levels as (grain, sound): a running mean, so that weather comes and goes gently."""
    length = min(max(round(FADE_SECONDS * latent_rate), 1), LONGEST_FADE)
    levels = np.array([(*cue.ambience, *[0] * len(SOUNDS))[: len(SOUNDS)] for cue in cues], float).clip(0, 1)
    means = np.mean([np.roll(levels, back, 0) for back in range(length)], 0)
    return means[frames - 1] * (1 - shares[:, None]) + means[frames] * shares[:, None]


def _chance_pulses(layers: np.ndarray, grains: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Time is cut into slots, and each slot has one pulse somewhere."""
    length, stream = _SLOTS[layers, None], layers[:, None] * _STREAMS + 1

    def pulse(slot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dice = roll(seed, stream, slot)
        return slot * length + ((dice[..., 0] + 1) / 2 * _JITTERS[layers, None] * length).astype(int), dice[..., 1:]

    slot = grains // length
    onset, traits = pulse(slot - (pulse(slot)[0] > grains))
    return (grains - onset) / GRAIN_RATE, traits


@dataclass(frozen=True)
class _Pulse:
    """The moment of one footstep, take-off or landing."""

    latent_frame: int
    sample: int
    side: float = 0.0


def _action_pulses(actions: Sequence[Action], first: int, fps: int, geometry: Geometry) -> dict[str, list[_Pulse]]:
    """Find each layer's pulses. Latent frame 0 is idle, whatever its action says."""
    actions = [action if frame > 0 else Action() for frame, action in enumerate(actions, first)]
    stride = max(1, round(fps / geometry.frames_per_latent / STEPS_A_SECOND))
    pulses: dict[str, list[_Pulse]] = {"step": [], "take-off": [], "landing": []}
    jumps, walked = [False] * REACH, False
    for index in range(REACH, len(actions)):
        frame, action = first + index, actions[index]
        # A key held for longer than the reach has no known rhythm, so the count starts on a grid that all cuts share.
        since = (frame - 2 * JUMP_FRAMES) // JUMP_FRAMES * JUMP_FRAMES - first
        jumps.append(take_offs(each.jump for each in actions[since : index + 1])[-1])
        if jumps[-1]:
            pulses["take-off"].append(_Pulse(frame, first_sample(frame, fps, geometry)))
        if jumps[-JUMP_FRAMES]:  # The feet touch down in this latent frame's last picture.
            pulses["landing"].append(_Pulse(frame, (geometry.frames(frame + 1) - 1) * SAMPLE_RATE // fps))
        walking = bool(action.forward or action.lateral)
        if walking and not any(jumps[-JUMP_FRAMES:]) and (not walked or frame % stride == 0):
            foot = 0.2 if frame // stride % 2 else -0.2
            side = foot + 0.5 * np.sign(action.lateral)
            pulses["step"].append(_Pulse(frame, first_sample(frame, fps, geometry), side))
        walked = walking
    return pulses


def _latest(
    pulses: Sequence[_Pulse], layer: int, grains: np.ndarray, frames: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """A pulse rings through its own latent frame and the next."""
    onsets = np.array([-(-pulse.sample // HOP) for pulse in pulses])
    latest = np.searchsorted(onsets, grains, "right") - 1
    own_frames = np.array([pulse.latent_frame for pulse in pulses])
    traits = roll(seed, layer * _STREAMS + 1, own_frames)[:, :3]
    traits[:, 2] = [pulse.side for pulse in pulses]
    ringing = (latest >= 0) & (frames <= own_frames[latest] + 1)
    return np.where(ringing, (grains - onsets[latest]) / GRAIN_RATE, LONG_AGO), traits[latest]


def _drifts(layers: np.ndarray, grains: np.ndarray, seed: int) -> np.ndarray:
    streams = layers[:, None, None] * _STREAMS + 2 + np.arange(len(DRIFT_GRAINS))
    knots, past = np.divmod(grains[:, None], DRIFT_GRAINS)
    before, after = (roll(seed, streams, knots + ahead)[..., 0] for ahead in (0, 1))
    return before + (after - before) * (0.5 - 0.5 * np.cos(np.pi * past / DRIFT_GRAINS))
