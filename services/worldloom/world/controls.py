"""From a player's keys and mouse, which change at any moment, to one action for each latent frame of a chunk."""

from collections.abc import Iterable

from worldloom.world.action import Action, Perspective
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


class Axis:
    """Two opposite keys. If both are down, the later wins."""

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
        """Every key pressed since the last chunk gets a frame, and the held one gets the rest."""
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
    def __init__(self, settings: Settings, quantised_look: bool, perspective: Perspective) -> None:
        self.perspective = perspective
        self._chunk_length = settings.chunk_length
        self._axes = {axis: Axis() for axis, _ in KEYS.values()}
        self._yaw = Look(settings.yaw_speed, quantised_look)
        self._pitch = Look(settings.pitch_speed, quantised_look)

    @property
    def active(self) -> bool:
        return any(axis.down for axis in self._axes.values())

    def hold(self, keys: Iterable[str]) -> None:
        """Exactly these keys are down now."""
        held = {KEYS[key] for key in keys}
        for name, axis in self._axes.items():
            axis.hold({direction for of, direction in held if of == name})

    def look(self, yaw: float, pitch: float) -> None:
        self._yaw.owed += yaw
        self._pitch.owed += pitch

    def take(self, chunk: int) -> tuple[Action, ...]:
        """The chunk's actions. A held key counts from the first frame, so that it shows as early as it can."""
        idle = (Action(perspective=self.perspective),) if chunk == 0 else ()
        keys = {name: axis.take(self._chunk_length - len(idle)) for name, axis in self._axes.items()}
        pitches, yaws = self._pitch.take(keys["pitch"]), self._yaw.take(keys["yaw"])
        rows = zip(pitches, yaws, keys["forward"], keys["lateral"], keys["jump"], strict=True)
        return idle + tuple(
            Action(float(pitch), float(yaw), forward, lateral, self.perspective, bool(jump))
            for pitch, yaw, forward, lateral, jump in rows
        )


def _clamp(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
