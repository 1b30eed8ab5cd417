"""The stream that steers a world."""

from dataclasses import dataclass, field

from worldloom import v1
from worldloom.access.caller import Caller
from worldloom.router import metrics
from worldloom.router.errors import RpcError
from worldloom.router.session.inputs import StepQueue
from worldloom.router.session.phase import Presence
from worldloom.router.stream.broadcast import Subscriber


@dataclass
class AttachedPlayer:
    """A player's stream as its session sees it: the steps that it has sent, and the way to answer it."""

    subscriber: Subscriber
    caller: Caller
    steps: StepQueue = field(default_factory=StepQueue)
    aim: v1.Aim | None = None  # the last that it was told

    def presence(self, next_chunk: int, stepped: bool) -> Presence:
        waiting = self.steps.waiting
        if waiting and waiting[0].chunk != next_chunk:
            return Presence.OUT_OF_TURN
        if self.steps.complete and not waiting:
            return Presence.DONE
        ready = self.subscriber.live and (not stepped or (waiting and self.subscriber.has_room))
        return Presence.READY if ready else Presence.WAITING

    def set_aim(self, aim: v1.Aim) -> None:
        if aim != self.aim:
            self.aim = aim
            self.subscriber.set_aim(aim)

    def acknowledge(self, sequence: int) -> None:
        self.subscriber.tell(v1.PlayResponse(input_ack=v1.InputAck(sequence=sequence)))

    def refuse(self, sequence: int, error: RpcError) -> None:
        metrics.ERRORS.labels(error.reason.name).inc()
        refusal = v1.InputRefused(sequence=sequence, reason=error.reason.name, message=str(error))
        self.subscriber.tell(v1.PlayResponse(input_refused=refusal))
