"""The notation for actions in job files and the SDK. `w+right-8,s-4` holds keys for a count of latent frames.

A model's own buttons are written like keys, as in `w+dash-8`. Where `controls` is None the model is not known yet, and
any word may be one of its buttons.
"""

import math
from collections.abc import Sequence
from typing import cast, get_args

from worldloom.world.action import Action, Perspective
from worldloom.world.controls import AXES, KEYS, ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.runs import MAX_LATENT_FRAMES, parse_run, quoted

# The key of world.controls that each name stands for.
KEY_NAMES = {"w": "forward", "s": "back", "a": "left", "d": "right", "space": "jump"}
KEY_NAMES |= {direction: f"look_{direction}" for direction in ("up", "down", "left", "right")}
DIAGONALS = ("wa", "wd", "sa", "sd")
# An action has at most one name from each group.
_GROUPS = (("w", "s", "a", "d", *DIAGONALS), ("up", "down"), ("left", "right"), ("space",))


def parse_actions(
    text: str, perspective: str, yaw_speed: float, pitch_speed: float, controls: ControlSpec | None = ControlSpec()
) -> list[Action]:
    """Return one action for each latent frame of a world. The idle frame 0 replaces the first."""
    actions: list[Action] = []
    for keys, count in parse_held_keys(text):
        actions += [parse_keys(keys, perspective, yaw_speed, pitch_speed, controls)] * count
    actions[0] = actions[0].idle()
    return actions


def parse_held_keys(text: str) -> list[tuple[str, int]]:
    """Return the keys of each entry, and for how many latent frames they are held."""
    runs = [parse_run(entry, "w+right-8") for entry in text.split(",") if entry.strip()]
    if not runs:
        raise InputError("there are no actions; write them like 'w+right-8,s-4'")
    if (total := sum(count for _, count in runs)) > MAX_LATENT_FRAMES:
        raise InputError(f"the counts add up to {total} latent frames and the limit is {MAX_LATENT_FRAMES}; shorten it")
    return runs


def parse_keys(
    text: str, perspective: str, yaw_speed: float, pitch_speed: float, controls: ControlSpec | None
) -> Action:
    """Return the action of one latent frame in which keys such as `w+right`, or `none`, are held."""
    view = parse_perspective(perspective)
    for name, speed in (("yaw_speed", yaw_speed), ("pitch_speed", pitch_speed)):
        if not 0 < speed < math.inf:
            raise InputError(f"{name} must be finite and positive, not {speed!r}")
    names = [name.strip().lower() for name in text.split("+")]
    if names == ["none"]:
        return Action(perspective=view)
    if "none" in names:
        raise InputError(f"{quoted(text)} joins 'none' to other keys; remove it or them")
    keys, buttons = keys_and_buttons(names, controls)
    for group in _GROUPS:
        if sum(name in group for name in names) > 1:
            raise InputError(f"{quoted(text)} has more than one of {', '.join(group)}; keep one")
    axes = dict.fromkeys(AXES, 0) | dict(KEYS[key] for key in keys)
    pitch, yaw = float(axes["pitch"] * pitch_speed), float(axes["yaw"] * yaw_speed)
    return Action(pitch, yaw, axes["forward"], axes["lateral"], view, bool(axes["jump"]), buttons)


def keys_and_buttons(names: Sequence[str], controls: ControlSpec | None) -> tuple[list[str], tuple[str, ...]]:
    """Sort names into keys of world.controls and the model's own buttons, and refuse one that the model lacks."""
    known = [name for name, key in KEY_NAMES.items() if not controls or KEYS[key][0] in controls.axes]
    known += [pair for pair in DIAGONALS if {*pair} <= {*known}]
    known += [button.name for button in controls.buttons] if controls else []
    for name in names:
        if name not in known and (controls or not name.isidentifier()):
            fault = f"{quoted(name)} is an unknown key for this model" if name else "a key is empty"
            raise InputError(f"{fault}; join any of {', '.join(known)} with '+', or write none")
    parts = dict.fromkeys(part for name in names for part in (name if name in DIAGONALS else [name]))
    return [KEY_NAMES[part] for part in parts if part in KEY_NAMES], tuple(sorted(parts.keys() - KEY_NAMES.keys()))


def parse_perspective(value: object) -> Perspective:
    if value not in get_args(Perspective):
        raise InputError(f"{quoted(value)} is not a perspective; write 'fps' (first person) or 'tps' (third person)")
    return cast(Perspective, value)
