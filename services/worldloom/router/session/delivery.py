"""A chunk's frames on their way from the decoder to its audience."""

import time
from collections.abc import Iterable

from worldloom.contract.messages import Frames
from worldloom.journal.types import Chunk
from worldloom.router import metrics
from worldloom.router.session.pacing import Pacer
from worldloom.router.stream.broadcast import Broadcast


class Delivery:
    """Holds a chunk's frames back until it is committed, without holding up the decoder."""

    def __init__(self, chunk: Chunk, audience: Broadcast, pacer: Pacer | None) -> None:
        self.chunk = chunk
        self.sent: list[tuple[int, float]] = []  # each batch's first frame, and when it left
        self.late = False
        self._audience = audience
        self._pacer = pacer
        self._slacks: list[float] = []
        self._held: list[Frames] | None = []

    def add(self, frames: Frames) -> None:
        if self._held is not None:
            self._held.append(frames)
            return
        self._audience.show(self.chunk, frames)
        self.sent.append((frames.packets[0].frame, time.monotonic()))
        if self._pacer:
            metrics.FRAMES.inc(len(frames.packets))
            if (slack := self._pacer.slack(*self.sent[-1])) is not None:
                self._slacks.append(slack)
                metrics.LATE_FRAMES.inc(max(0, round(-slack * self._pacer.fps)))
            self.late |= self._pacer.sent(*self.sent[-1])

    def count(self, input_times: Iterable[float]) -> None:
        """Once every frame has left."""
        for arrival in input_times:
            metrics.ACTION_TO_FRAME.observe(self.sent[0][1] - arrival)
        if self._slacks:
            metrics.SLACK.observe(min(self._slacks))

    def release(self) -> None:
        held, self._held = self._held or [], None
        for frames in held:
            self.add(frames)
