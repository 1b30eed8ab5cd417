"""A model of a player's display, which says when each frame is shown. Times are seconds on any one clock."""

import math
from collections import deque
from typing import NamedTuple

# A stall delays all later frames. That delay is taken back once every frame has come too early for this many seconds.
CATCH_UP_SECONDS = 5.0
CATCH_UP_MARGIN = 0.04  # The server sends most frames this much early, and keeps that time for its slow ones.


class Shown(NamedTuple):
    """What showing one frame adds to the measurements."""

    late_frames: int  # the display's ticks that passed without a frame, waiting for this one
    latencies: list[float]  # of the key presses that it is the first to reflect


class Playout:
    """One player's playout buffer. It schedules frames, counts late ones, and times key presses until they show."""

    def __init__(self, fps: int, buffer: float) -> None:
        self._fps = fps
        self._buffer = buffer
        self._origin: float | None = None  # when timestamp 0 is shown
        self._next_timestamp = 0.0
        self._presses: deque[tuple[int, float]] = deque()
        self._longest = 0.0  # the longest latency so far
        self._window_end = -math.inf
        self._least_slack = 0.0  # the shortest time that a frame has waited in the current catch-up window

    @property
    def started(self) -> bool:
        return self._origin is not None

    def shown(self, timestamp: float) -> float:
        """Return the time at which a frame that has just arrived is shown."""
        assert self._origin is not None
        return self._origin + timestamp

    def press(self, sequence: int, now: float) -> None:
        self._presses.append((sequence, now))

    def frame(self, timestamp: float, input_sequence: int, now: float) -> Shown:
        if self._origin is None:
            self._origin = now + self._buffer - timestamp
        # Ticks are counted from the frame that was due, so that frames which the server left out count too.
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
        """Count a stall that has not ended as far as it went, with the presses that it held up for unusually long."""
        if self._origin is None or not (missed := self._ticks(now - self._origin - self._next_timestamp)):
            return Shown(0, [])
        return Shown(missed, [now - pressed for _, pressed in self._presses if now - pressed > self._longest])

    def _ticks(self, seconds: float) -> int:
        return max(0, math.ceil(seconds * self._fps - 1e-3))
