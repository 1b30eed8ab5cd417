"""The stream that steers a world."""

from dataclasses import dataclass, field

from worldloom import v1
from worldloom.router import metrics
from worldloom.router.errors import ApiError
from worldloom.router.inputs import Steps
from worldloom.router.viewer import Viewer


@dataclass
class Player:
    viewer: Viewer
    may_describe: bool = True
    steps: Steps = field(default_factory=Steps)

    @property
    def can_step(self) -> bool:
        """It has sent a step, and is ready for the frames."""
        return bool(self.steps.waiting) and self.viewer.live and self.viewer.has_room

    def acknowledge(self, sequence: int) -> None:
        self.viewer.tell(v1.PlayResponse(input_ack=v1.InputAck(sequence=sequence)))

    def refuse(self, sequence: int, error: ApiError) -> None:
        metrics.ERRORS.labels(error.reason.name).inc()
        refusal = v1.InputRefused(sequence=sequence, reason=error.reason.name, message=str(error))
        self.viewer.tell(v1.PlayResponse(input_refused=refusal))
