"""How long this process has lately stood still, so that real-time chunks can start that much earlier.

Copying a large message holds the interpreter for a tenth of a second, inside gRPC too, and no budget can shorten that.
A key that shows a little later is better than a picture that stops.
"""

import asyncio
import time
from collections import Counter

TICK_SECONDS = 0.02
LEAST_SECONDS = 0.03  # A shorter wait is within the pacer's margin and the player's buffer.
REMEMBERED_SECONDS = 10


class Stalls:
    """Measures how late the event loop wakes from short sleeps."""

    def __init__(self) -> None:
        self._stalled: Counter[int] = Counter()  # milliseconds, by the second in which they ended

    def note(self, seconds: float, now: float) -> None:
        if seconds >= LEAST_SECONDS:
            self._stalled[int(now)] += round(1000 * seconds)
        for second in [second for second in self._stalled if second < now - REMEMBERED_SECONDS]:
            del self._stalled[second]

    @property
    def allowance(self) -> float:
        """The time lost in the worst of the last seconds."""
        return max(self._stalled.values(), default=0) / 1000

    async def watch(self) -> None:
        while True:
            began = time.monotonic()
            await asyncio.sleep(TICK_SECONDS)
            now = time.monotonic()
            self.note(now - began - TICK_SECONDS, now)
