"""What the player does during one latent frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Perspective = Literal["fps", "tps"]
JUMP_FRAMES = 4  # latent frames from one take-off to the next, at least


@dataclass(frozen=True)
class Action:
    """The movement, the turn and the buttons of one latent frame."""

    pitch: float = 0.0  # degrees, up is positive
    yaw: float = 0.0  # degrees, right is positive
    forward: int = 0  # 1 forward, -1 back
    lateral: int = 0  # 1 right, -1 left
    perspective: Perspective = "fps"
    jump: bool = False
    buttons: tuple[str, ...] = ()  # those of the model's own that are down, in alphabetical order

    def idle(self) -> "Action":
        """This action as latent frame 0 takes it. Nothing moves there, so only the perspective counts."""
        return Action(perspective=self.perspective)

    def row(self) -> tuple[float, ...]:
        """Everything but the buttons, as six numbers."""
        return (self.pitch, self.yaw, self.forward, self.lateral, float(self.perspective == "fps"), float(self.jump))


def live_versions(actions: Sequence[Action]) -> Iterator[tuple[int, tuple[Action, ...]]]:
    """The versions of a chunk that steering makes when it learns each action only as its latent frame is due.

    Each comes with the number of latent frames shown before it. It assumes that keys stay down and that a turn ends.
    """
    version: tuple[Action, ...] = ()
    for shown, action in enumerate(actions):
        rest = [replace(action, yaw=0.0, pitch=0.0)] * (len(actions) - shown - 1)
        if version != (version := (*actions[: shown + 1], *rest)):
            yield shown, version


def take_offs(jump_keys: Iterable[bool], airborne: int = 0) -> list[bool]:
    """The latent frames in which a jump starts. The key does nothing in the air, where the first `airborne` are."""
    starts: list[bool] = []
    for held in jump_keys:
        starts.append(held and len(starts) >= airborne and not any(starts[1 - JUMP_FRAMES :]))
    return starts


def airborne_after(jump_keys: Iterable[bool], airborne: int) -> int:
    starts = take_offs(jump_keys, airborne)
    landing = max((frame + JUMP_FRAMES for frame, starts_one in enumerate(starts) if starts_one), default=airborne)
    return max(0, landing - len(starts))
