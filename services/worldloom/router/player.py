"""The stream that steers a world."""

from dataclasses import dataclass, field

from worldloom import v1
from worldloom.router.inputs import Steps
from worldloom.router.viewer import Viewer


@dataclass
class Player:
    viewer: Viewer
    steps: Steps = field(default_factory=Steps)

    def acknowledge(self, sequence: int) -> None:
        self.viewer.tell(v1.PlayResponse(input_ack=v1.InputAck(sequence=sequence)))
