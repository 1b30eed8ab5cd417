"""WorldPlay2's notation for actions: `w+right-8,s-4` is keys, held for a count of latent frames."""

import math
from typing import Any, cast, get_args

from worldloom.world.action import Action, Perspective
from worldloom.world.errors import InputError
from worldloom.world.runs import MAX_LATENT_FRAMES, parse_run, quoted

_MOVES = {
    "w": (1, 0),
    "s": (-1, 0),
    "a": (0, -1),
    "d": (0, 1),
    "wa": (1, -1),
    "wd": (1, 1),
    "sa": (-1, -1),
    "sd": (-1, 1),
}
_PITCHES = {"up": 1, "down": -1}
_YAWS = {"left": -1, "right": 1}
_JUMPS = {"space": True}
_KEYS = [*_MOVES, *_PITCHES, *_YAWS, *_JUMPS]


def parse_actions(text: str, perspective: str, yaw_speed: float, pitch_speed: float) -> list[Action]:
    """One action for each latent frame of a world. The idle frame 0 replaces the first."""
    actions: list[Action] = []
    for keys, count in parse_held_keys(text):
        actions += [parse_keys(keys, perspective, yaw_speed, pitch_speed)] * count
    actions[0] = actions[0].idle()
    return actions


def parse_held_keys(text: str) -> list[tuple[str, int]]:
    """The keys of each entry, and for how many latent frames they are held."""
    runs = [parse_run(entry, "w+right-8") for entry in text.split(",") if entry.strip()]
    if not runs:
        raise InputError("there are no actions; write them like 'w+right-8,s-4'")
    if (total := sum(count for _, count in runs)) > MAX_LATENT_FRAMES:
        raise InputError(f"the counts add up to {total} latent frames and the limit is {MAX_LATENT_FRAMES}; shorten it")
    return runs


def parse_keys(text: str, perspective: str, yaw_speed: float, pitch_speed: float) -> Action:
    """The action of one latent frame with keys such as `w+right` held, or `none`."""
    view = parse_perspective(perspective)
    for name, speed in (("yaw_speed", yaw_speed), ("pitch_speed", pitch_speed)):
        if not 0 < speed < math.inf:
            raise InputError(f"{name} must be finite and positive, not {speed!r}")
    keys = [key.strip().lower() for key in text.split("+")]
    if keys == ["none"]:
        return Action(perspective=view)
    for key in keys:
        if key == "none":
            raise InputError(f"{quoted(text)} joins 'none' to other keys; remove it or them")
        if key not in _KEYS:
            fault = f"the unknown key {quoted(key)}" if key else "an empty key"
            raise InputError(f"{quoted(text)} has {fault}; join any of {', '.join(_KEYS)} with '+', or write none")

    def one_of(group: dict[str, Any], otherwise: Any) -> Any:
        held = [group[key] for key in keys if key in group]
        if len(held) > 1:
            raise InputError(f"{quoted(text)} has more than one of {', '.join(group)}; keep one")
        return held[0] if held else otherwise

    forward, lateral = one_of(_MOVES, (0, 0))
    pitch, yaw = one_of(_PITCHES, 0.0) * pitch_speed, one_of(_YAWS, 0.0) * yaw_speed
    return Action(float(pitch), float(yaw), forward, lateral, view, one_of(_JUMPS, False))


def parse_perspective(value: object) -> Perspective:
    if value not in get_args(Perspective):
        raise InputError(f"{quoted(value)} is not a perspective; write 'fps' (first person) or 'tps' (third person)")
    return cast(Perspective, value)
