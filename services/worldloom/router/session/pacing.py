"""When a real-time world starts its next chunk: as late as still gets every frame out on time."""

import math
import statistics
from collections import deque

MARGIN_SECONDS = 0.02
MARGIN_SHARE = 0.03
HISTORY = 16  # chunks and revisions


class Pacer:
    """Owns one world's playback clock and the times of its last chunks. Times are seconds on any one clock."""

    def __init__(self, fps: int, chunk_seconds: float) -> None:
        self.fps = fps
        self._chunk_seconds = chunk_seconds
        self._origin: float | None = None  # when frame 0 was due, had there been no stall
        self._leads: deque[float] = deque(maxlen=HISTORY)

    def restart(self) -> None:
        """Let the next frame set the clock, because nobody was playing."""
        self._origin = None

    @property
    def usual_lead(self) -> float:
        """The median time from reading the controls to the frames that they give, or infinity if none is known."""
        return statistics.median(self._leads) if self._leads else math.inf

    def due(self, frame: int, now: float) -> float:
        return now if self._origin is None else self._origin + frame / self.fps

    def slack(self, frame: int, now: float) -> float | None:
        return None if self._origin is None else self.due(frame, now) - now

    def start_time(self, first_frame: int, now: float, allowance: float = 0.0) -> float:
        """When to start the chunk or revision that begins with this frame. `allowance` is for the router's stalls."""
        # The second slowest, so that one hiccup does not add to the latency of the next sixteen chunks.
        slowest = sorted(self._leads)[-2:]
        lead = slowest[0 if len(self._leads) > 3 else -1] if slowest else 0.0
        # The more the times scatter, as beside other callers' work, the likelier is one that is slower still.
        scatter = lead - statistics.median(self._leads) if slowest else 0.0
        lead = lead * (1 + MARGIN_SHARE) + max(MARGIN_SECONDS, scatter) + allowance
        return self.due(first_frame, now) - min(lead, self._chunk_seconds)

    def sent(self, frame: int, now: float) -> bool:
        """Note that this frame has left, and say whether it was late. A stall moves the clock: play never races."""
        late = now > self.due(frame, now) + 0.5 / self.fps
        if late or self._origin is None:
            self._origin = now - frame / self.fps
        return late

    def finished(self, started: float, sent: list[tuple[int, float]]) -> None:
        """Learn from the (frame, time) at which each batch of a chunk or a revision left."""
        if sent:
            first = sent[0][0]
            self._leads.append(max(time - started - (frame - first) / self.fps for frame, time in sent))
