"""What the player does during one latent frame."""

from dataclasses import dataclass
from typing import Literal

Perspective = Literal["fps", "tps"]


@dataclass(frozen=True)
class Action:
    pitch: float = 0.0  # degrees, up is positive
    yaw: float = 0.0  # degrees, right is positive
    forward: int = 0  # 1 forward, -1 back
    lateral: int = 0  # 1 right, -1 left
    perspective: Perspective = "fps"
    jump: bool = False

    def idle(self) -> "Action":
        """Latent frame 0 of every world is idle: only its perspective counts."""
        return Action(perspective=self.perspective)

    def row(self) -> tuple[float, ...]:
        """The six numbers that the model reads."""
        return (self.pitch, self.yaw, self.forward, self.lateral, float(self.perspective == "fps"), float(self.jump))
