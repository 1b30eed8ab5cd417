"""The last step of a new chunk's frames inside the session."""

import time
from collections.abc import Iterable

from worldloom.contract.messages import Frames
from worldloom.journal.types import Chunk
from worldloom.router import metrics
from worldloom.router.session.pacing import Pacer
from worldloom.router.stream.broadcast import Broadcast


class FrameGate:
    """Holds a chunk's frames back until it is committed, without holding up the decoder, and notes when they leave."""

    def __init__(self, broadcast: Broadcast, pacer: Pacer | None) -> None:
        self.first_sent = 0.0
        self.late = False
        self._broadcast, self._pacer = broadcast, pacer
        self._sent: list[tuple[int, float]] = []  # the first frame of each batch of this part, and when it left
        self._slacks: list[float] = []
        self._held: list[tuple[Chunk, Frames]] | None = []

    def add(self, chunk: Chunk, frames: Frames) -> None:
        if self._held is not None:
            self._held.append((chunk, frames))
            return
        self._broadcast.show(chunk, frames)
        frame, now = frames.packets[0].frame, time.monotonic()
        self._sent.append((frame, now))
        self.first_sent = self.first_sent or now
        if self._pacer:
            metrics.FRAMES.inc(len(frames.packets))
            if (slack := self._pacer.slack(frame, now)) is not None:
                self._slacks.append(slack)
                metrics.LATE_FRAMES.inc(max(0, round(-slack * self._pacer.fps)))
            self.late |= self._pacer.sent(frame, now)

    def open(self) -> None:
        held, self._held = self._held or [], None
        for chunk, frames in held:
            self.add(chunk, frames)

    def finish_part(self, generating: float | None, input_times: Iterable[float]) -> None:
        """Once some latent frames have left, teach the pacer and the metrics how long that took.

        `generating` is when the work on them began, or None if they only had to be decoded.
        """
        sent, self._sent = self._sent, []
        if self._pacer and sent:
            if generating is not None:
                self._pacer.finished(generating, sent)
            for arrival in input_times:
                metrics.ACTION_TO_FRAME.observe(sent[0][1] - arrival)

    def finish(self) -> None:
        if self._slacks:
            metrics.SLACK.observe(min(self._slacks))
