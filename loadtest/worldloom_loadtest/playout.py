"""A player's display: when each frame is shown, and so how long a key took. Times are seconds on any one clock."""

import math
from collections import deque
from typing import NamedTuple

CATCH_UP_SECONDS = 5.0  # of frames that all come too early, before the delay that a stall left is taken back
CATCH_UP_MARGIN = 0.1


class Shown(NamedTuple):
    late_frames: int  # the display's ticks that passed without a frame, waiting for this one
    latencies: list[float]  # of the key presses that it is the first to reflect


class Playout:
    def __init__(self, fps: int, buffer: float) -> None:
        self._fps = fps
        self._buffer = buffer
        self._origin: float | None = None  # when timestamp 0 is shown
        self._next_timestamp = 0.0
        self._presses: deque[tuple[int, float]] = deque()
        self._longest = 0.0  # latency
        self._window_end = -math.inf
        self._least_slack = 0.0  # in the window

    @property
    def started(self) -> bool:
        return self._origin is not None

    def shown(self, timestamp: float) -> float:
        """When a frame that has just come is shown."""
        assert self._origin is not None
        return self._origin + timestamp

    def press(self, sequence: int, now: float) -> None:
        self._presses.append((sequence, now))

    def frame(self, timestamp: float, input_sequence: int, now: float) -> Shown:
        if self._origin is None:
            self._origin = now + self._buffer - timestamp
        # From the frame that was due, so that frames which the server left out count too.
        missed = self._ticks(max(now, self._origin + timestamp) - self._origin - (self._next_timestamp or timestamp))
        self._origin = max(self._origin, now - timestamp)
        self._next_timestamp = timestamp + 1 / self._fps
        shown, latencies = self._origin + timestamp, []
        while self._presses and self._presses[0][0] <= input_sequence:
            latencies.append(shown - self._presses.popleft()[1])
        self._longest = max([self._longest, *latencies])
        self._least_slack = min(self._least_slack, shown - now)
        if now >= self._window_end:
            self._origin -= max(0.0, self._least_slack - self._buffer - CATCH_UP_MARGIN)
            self._window_end, self._least_slack = now + CATCH_UP_SECONDS, math.inf
        return Shown(missed, latencies)

    def close(self, now: float) -> Shown:
        """A stall that never ended counts as far as it went, with the presses that it held up for unusually long."""
        if self._origin is None or not (missed := self._ticks(now - self._origin - self._next_timestamp)):
            return Shown(0, [])
        return Shown(missed, [now - pressed for _, pressed in self._presses if now - pressed > self._longest])

    def _ticks(self, seconds: float) -> int:
        return max(0, math.ceil(seconds * self._fps - 1e-3))
