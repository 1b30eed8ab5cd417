"""The stream that steers a world."""

from dataclasses import dataclass, field

from worldloom import v1
from worldloom.router import metrics
from worldloom.router.errors import RpcError
from worldloom.router.session.inputs import StepQueue
from worldloom.router.stream.subscriber import Subscriber


@dataclass
class AttachedPlayer:
    viewer: Subscriber
    may_describe: bool = True
    steps: StepQueue = field(default_factory=StepQueue)

    @property
    def can_step(self) -> bool:
        """It has sent a step, and is ready for the frames."""
        return bool(self.steps.waiting) and self.viewer.live and self.viewer.has_room

    def acknowledge(self, sequence: int) -> None:
        self.viewer.tell(v1.PlayResponse(input_ack=v1.InputAck(sequence=sequence)))

    def refuse(self, sequence: int, error: RpcError) -> None:
        metrics.ERRORS.labels(error.reason.name).inc()
        refusal = v1.InputRefused(sequence=sequence, reason=error.reason.name, message=str(error))
        self.viewer.tell(v1.PlayResponse(input_refused=refusal))
