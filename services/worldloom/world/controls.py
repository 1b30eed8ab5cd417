"""From a player's keys and mouse, which change at any moment, to one action for each latent frame of a chunk."""

from collections.abc import Iterable
from dataclasses import dataclass

from worldloom.world.action import Action, Perspective
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings

# Each key's axis and direction.
KEYS = {
    "forward": ("forward", 1),
    "back": ("forward", -1),
    "right": ("lateral", 1),
    "left": ("lateral", -1),
    "look_up": ("pitch", 1),
    "look_down": ("pitch", -1),
    "look_right": ("yaw", 1),
    "look_left": ("yaw", -1),
    "jump": ("jump", 1),
}
# A mouse turns at most this many times as fast as a key.
MOUSE_SPEED = 5
AXES = ("forward", "lateral", "pitch", "yaw", "jump")


@dataclass(frozen=True)
class Button:
    """A control that only one model has, such as a dash."""

    name: str  # a lower-case word, as programs and job files write it
    label: str  # as the page shows it
    key: str = ""  # the keyboard key that the page gives it, as a KeyboardEvent.code such as "KeyE"


@dataclass(frozen=True)
class ControlSpec:
    """The controls that a model takes."""

    axes: tuple[str, ...] = AXES
    perspectives: tuple[Perspective, ...] = ("fps", "tps")
    buttons: tuple[Button, ...] = ()
    quantised_look: bool = False  # it turns only by whole multiples (-1, 0, 1) of its speeds

    def check(self, action: Action) -> None:
        """Refuse, by name, a control that the model does not have."""
        known = [*self.axes, *(button.name for button in self.buttons)]
        for name in (*(axis for axis in AXES if getattr(action, axis)), *action.buttons):
            if name not in known or (name in AXES and name in action.buttons):
                raise InputError(f"this model has no control {quoted(name)}; it has {', '.join(known)}")
        if action.perspective not in self.perspectives:
            raise InputError(f"this model has no perspective {action.perspective!r}; use {self.perspectives[0]!r}")


class Axis:
    """Two opposite keys, or one button. If both keys are down, the later wins."""

    def __init__(self) -> None:
        self._held: list[int] = []
        self._presses: dict[int, int] = {}  # by direction, since the last chunk

    @property
    def down(self) -> bool:
        return bool(self._held)

    def hold(self, directions: set[int]) -> None:
        pressed = sorted(directions.difference(self._held))
        self._held = [direction for direction in self._held if direction in directions] + pressed
        for direction in pressed:
            self._presses[direction] = self._presses.get(direction, 0) + 1

    def take(self, frames: int) -> list[int]:
        """A direction for each frame. Every key pressed since the last chunk gets one, and the held key the rest."""
        held = self._held[-1] if self._held else 0
        owed = sorted(self._presses, key=lambda direction: direction == held)
        # Further taps count while there is room. Carrying them over would make the world lag behind the hand.
        again = [] if held else [way for way in owed for _ in range(min(self._presses[way] - 1, frames))]
        self._presses = dict.fromkeys(owed[frames:], 1)
        return (owed + again + [held] * frames)[:frames]


class Look:
    """Degrees that the mouse has asked for and the world has not yet turned."""

    def __init__(self, speed: float, quantised: bool) -> None:
        self._speed = speed
        self._quantised = quantised
        self.owed = 0.0

    def take(self, keys: list[int]) -> list[float]:
        fastest = self._speed * (1 if self._quantised else MOUSE_SPEED)
        turns = []
        for frame, key in enumerate(keys):
            if key:
                turns.append(key * self._speed)
                continue
            if self._quantised:
                turn = _clamp(round(self.owed / self._speed), 1) * self._speed
            else:
                turn = _clamp(self.owed / keys[frame:].count(0), fastest)
            self.owed -= turn
            turns.append(turn)
        # A wild swing is cut short, so that the view never goes on turning for more than one further chunk.
        self.owed = _clamp(self.owed, fastest * len(keys))
        return turns


class Controls:
    """What a live player holds down and has asked for. Keys and turns that the model lacks have no effect."""

    def __init__(self, settings: Settings, spec: ControlSpec, perspective: Perspective) -> None:
        self.perspective = perspective
        self._spec = spec
        self._chunk_length = settings.chunk_length
        self._buttons = sorted(button.name for button in spec.buttons)
        self._axes = {name: Axis() for name in (*AXES, *self._buttons)}
        self._yaw = Look(settings.yaw_speed, spec.quantised_look)
        self._pitch = Look(settings.pitch_speed, spec.quantised_look)

    @property
    def active(self) -> bool:
        return any(axis.down for axis in self._axes.values())

    def hold(self, keys: Iterable[str], buttons: Iterable[str] = ()) -> None:
        """Note that exactly these keys and buttons are down now."""
        held = {KEYS[key] for key in keys if KEYS[key][0] in self._spec.axes} | {(name, 1) for name in buttons}
        for name, axis in self._axes.items():
            axis.hold({direction for of, direction in held if of == name})

    def look(self, yaw: float, pitch: float) -> None:
        self._yaw.owed += yaw if "yaw" in self._spec.axes else 0
        self._pitch.owed += pitch if "pitch" in self._spec.axes else 0

    def take(self, chunk: int) -> tuple[Action, ...]:
        """The chunk's actions. A held key counts from the first frame, so that it shows as early as it can."""
        idle = (Action(perspective=self.perspective),) if chunk == 0 else ()
        keys = {name: axis.take(self._chunk_length - len(idle)) for name, axis in self._axes.items()}
        pitches, yaws = self._pitch.take(keys["pitch"]), self._yaw.take(keys["yaw"])
        buttons = [tuple(name for name in self._buttons if keys[name][frame]) for frame in range(len(yaws))]
        rows = zip(pitches, yaws, keys["forward"], keys["lateral"], keys["jump"], buttons, strict=True)
        return idle + tuple(
            Action(float(pitch), float(yaw), forward, lateral, self.perspective, bool(jump), down)
            for pitch, yaw, forward, lateral, jump, down in rows
        )


def _clamp(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
