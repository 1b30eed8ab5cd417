"""What the player does during one latent frame."""

from collections.abc import Iterable
from dataclasses import dataclass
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
