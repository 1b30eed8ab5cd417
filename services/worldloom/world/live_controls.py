"""From a player's keys and mouse, which change at any moment, to one action for each latent frame.

The hand runs up a debt: latent frames of walking for the time that a key was down, and degrees of turning. `plan` says
how the next latent frames would pay it, and may be asked again and again. `pay` takes off what a frame really did.
Times are seconds on any one clock.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from worldloom.world.action import Action, Perspective
from worldloom.world.controls import KEYS, ControlSpec
from worldloom.world.pose import Pose
from worldloom.world.settings import Settings

MOUSE_SPEED = 5  # A mouse turns at most this many times as fast as a key.
MOST_CHUNKS_OWED = 2  # of turning. A wilder swing is cut short


@dataclass
class Press:
    """One stretch of time in which one key of an axis counted."""

    direction: int
    start: float
    paid: int = 0  # latent frames that have been made for it
    worth: float = 1  # latent frames that it has earned. The shortest tap earns one


class Axis:
    """Two opposite keys, or one button. If both keys are down, the later wins."""

    def __init__(self, latent_seconds: float) -> None:
        self.press: Press | None = None  # of the key that counts now
        self._latent_seconds = latent_seconds
        self._down: list[int] = []

    def hold(self, directions: set[int], now: float) -> None:
        self._down = [way for way in self._down if way in directions] + sorted(directions.difference(self._down))
        direction = self._down[-1] if self._down else 0
        if self.press and self.press.direction != direction:
            ended, self.press = self.press, None
            self._end(ended, self._frames_held(ended, now))
        if direction and not self.press:
            self.press = Press(direction, now)
            self._begin(self.press)

    def drop(self, now: float) -> None:
        """Forget the debt. A key that is still down counts as pressed now."""
        self.press = None
        self.hold(set(self._down), now)

    def _frames_held(self, press: Press, now: float) -> float:
        return (now - press.start) / self._latent_seconds

    def _begin(self, press: Press) -> None:
        """Note that a key has begun to count."""

    def _end(self, press: Press, frames: float) -> None:
        """Note that a key has stopped counting, after so many latent frames' time."""


class Walk(Axis):
    """An axis on which a latent frame moves or does not: walking, jumping, or a model's button.

    A key that is down fills every frame that is planned, so the walk never stutters. If it is released early, those
    frames stand, because a step back would be worse. If it got fewer than its time, the rest follow.
    """

    def __init__(self, latent_seconds: float, chunk_length: int) -> None:
        super().__init__(latent_seconds)
        self._chunk_length = chunk_length
        self._owed: list[Press] = []  # released, and not yet paid in full; the oldest first

    def plan(self, frames: int) -> list[int]:
        owed = [press.direction for press in self._owed for _ in range(int(press.worth) - press.paid)]
        return (owed + [self.press.direction if self.press else 0] * frames)[:frames]

    def pay(self, direction: int, planned: float) -> None:
        for press in (*self._owed, self.press):
            if press and press.direction == direction and press.start <= planned:
                press.paid += 1
                break
        self._owed = [press for press in self._owed if press.paid < press.worth]

    def drop(self, now: float) -> None:
        self._owed = []
        super().drop(now)

    def _begin(self, press: Press) -> None:
        self._trim(self._chunk_length - 1)

    def _end(self, press: Press, frames: float) -> None:
        press.worth = min(max(1, round(frames)), press.paid + self._chunk_length)
        if press.paid < press.worth:
            self._owed.append(press)
            self._trim(self._chunk_length)

    def _trim(self, room: int) -> None:
        """Shorten the debt, or the world would lag behind the hand. Each direction that has not shown keeps a frame."""
        while sum(press.worth - press.paid for press in self._owed) > room:
            ways = [press.direction for press in self._owed]
            spare = [press for press in self._owed if press.worth > 1 or ways.count(press.direction) > 1]
            if not spare:
                return
            max(spare, key=lambda press: (press.worth - press.paid, press.worth)).worth -= 1
            self._owed = [press for press in self._owed if press.paid < press.worth]


class Look(Axis):
    """Yaw or pitch. The keys and the mouse move a target, and the world turns towards it.

    A held key is never taken to stay down for more than the next latent frame, so the world need never turn back.
    """

    def __init__(self, latent_seconds: float, chunk_length: int, speed: float, quantised: bool, limit: float) -> None:
        super().__init__(latent_seconds)
        self.heading = 0.0  # after the frames that are paid for
        self._speed, self._quantised, self._limit = speed, quantised, limit
        self._fastest = speed * (1 if quantised else MOUSE_SPEED)
        self._most_owed = self._fastest * chunk_length * MOST_CHUNKS_OWED
        self._owed = 0.0  # degrees from the heading to the target
        self._dropped = -math.inf  # when

    def move(self, degrees: float) -> None:
        self._owed = self._within_reach(self._owed + degrees)

    def aim(self, now: float) -> float:
        """The heading at which the world would come to rest if the key were released now."""
        owed = self._owed
        if press := self.press:
            unearned = max(0.0, self._frames_held(press, now) - press.worth)
            owed = self._within_reach(owed + press.direction * self._speed * unearned)
        return self.heading + self._reachable(owed)

    def plan(self, frames: int, firm: int, now: float) -> list[float]:
        """A smooth turn is spread over the `firm` frames, which are those that will not be planned again."""
        if press := self.press:
            self._earn(press, max(press.paid, math.floor(self._frames_held(press, now))) + 1)
        owed, turns = self._reachable(self._owed), []
        for frame in range(frames):
            share = owed if self._quantised else owed / max(1, firm - frame)
            turns.append(max(-self._fastest, min(self._fastest, share)) if abs(share) > 1e-6 else 0.0)
            owed -= turns[-1]
        return turns

    def pay(self, turn: float, planned: float) -> None:
        self.heading += turn
        if planned >= self._dropped:
            self._owed -= turn
        if self.press and self.press.start <= planned:
            self.press.paid += 1

    def drop(self, now: float) -> None:
        self._owed, self._dropped = 0.0, now
        super().drop(now)

    def _begin(self, press: Press) -> None:
        self.move(press.direction * self._speed)

    def _end(self, press: Press, frames: float) -> None:
        self._earn(press, round(frames) if self._quantised else frames)  # A key leaves no part of a step owed.

    def _earn(self, press: Press, frames: float) -> None:
        if frames > press.worth:
            self.move(press.direction * self._speed * (frames - press.worth))
            press.worth = frames

    def _within_reach(self, owed: float) -> float:
        """A heading that steps have already taken past the limit may stay there."""
        down, up = min(0.0, -self._limit - self.heading), max(0.0, self._limit - self.heading)
        return max(down, -self._most_owed, min(up, self._most_owed, owed))

    def _reachable(self, owed: float) -> float:
        """A quantised look turns by whole steps. The rest, at most half a step, stays owed."""
        if not self._quantised:
            return owed
        return math.copysign(math.ceil(abs(owed) / self._speed - 0.5 - 1e-9), owed) * self._speed


class Controls:
    """What a live player holds down and has asked for. Keys and turns that the model lacks have no effect."""

    def __init__(self, settings: Settings, spec: ControlSpec) -> None:
        seconds, length = settings.latent_seconds, settings.chunk_length
        self._spec = spec
        self._buttons = sorted(button.name for button in spec.buttons)
        self._walks = {name: Walk(seconds, length) for name in ("forward", "lateral", "jump", *self._buttons)}
        self._yaw = Look(seconds, length, settings.yaw_speed, spec.quantised_look, math.inf)
        self._pitch = Look(seconds, length, settings.pitch_speed, spec.quantised_look, spec.max_pitch)
        self._axes: dict[str, Axis] = {**self._walks, "yaw": self._yaw, "pitch": self._pitch}

    @property
    def active(self) -> bool:
        return any(axis.press for axis in self._axes.values())

    @property
    def turning(self) -> bool:
        return bool(self._yaw.press or self._pitch.press)

    def hold(self, keys: Iterable[str], buttons: Iterable[str], now: float) -> None:
        """Note that exactly these keys and buttons are down now."""
        held = {KEYS[key] for key in keys if KEYS[key][0] in self._spec.axes} | {(name, 1) for name in buttons}
        for name, axis in self._axes.items():
            axis.hold({direction for of, direction in held if of == name}, now)

    def look(self, yaw: float, pitch: float) -> None:
        self._yaw.move(yaw if "yaw" in self._spec.axes else 0)
        self._pitch.move(pitch if "pitch" in self._spec.axes else 0)

    def drop(self, now: float) -> None:
        """Forget all that has not been played. Keys that are still down count as pressed now."""
        for axis in self._axes.values():
            axis.drop(now)

    def face(self, pose: Pose) -> None:
        """Say where the next latent frame starts from."""
        self._yaw.heading, self._pitch.heading = pose.yaw, pose.pitch

    def aim(self, now: float) -> tuple[float, float]:
        """The yaw and pitch at which the world would come to rest if the look keys were released now."""
        return round(self._yaw.aim(now), 4) % 360, round(self._pitch.aim(now), 4)

    def plan(self, frames: int, firm: int, perspective: Perspective, now: float) -> tuple[Action, ...]:
        """The actions of the next latent frames. All but the first `firm` may be planned again before they show."""
        keys = {name: walk.plan(frames) for name, walk in self._walks.items()}
        pitches, yaws = self._pitch.plan(frames, firm, now), self._yaw.plan(frames, firm, now)
        buttons = [tuple(name for name in self._buttons if keys[name][frame]) for frame in range(frames)]
        rows = zip(pitches, yaws, keys["forward"], keys["lateral"], keys["jump"], buttons, strict=True)
        return tuple(
            Action(float(pitch), float(yaw), forward, lateral, perspective, bool(jump), down)
            for pitch, yaw, forward, lateral, jump, down in rows
        )

    def pay(self, action: Action, planned: float) -> None:
        """Note that the next latent frame has this action for good. It answers only what came before it was planned."""
        self._yaw.pay(action.yaw, planned)
        self._pitch.pay(action.pitch, planned)
        for name, walk in self._walks.items():
            walk.pay(int(name in action.buttons if name in self._buttons else getattr(action, name)), planned)
