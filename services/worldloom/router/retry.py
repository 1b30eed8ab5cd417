"""The router's one policy on failures: which are waited out, for how long, and with what pauses."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from worldloom.contract.errors import Code, StageError
from worldloom.journal.errors import Full, Unavailable
from worldloom.router.errors import WorkerAbsent

Result = TypeVar("Result")

TRANSIENT = (StageError, Unavailable, Full)
JOURNAL_PAUSE_SECONDS, WORKER_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.25, 0.1, 1.0
MAX_FAILURES = 20  # of calls that reached a worker, so that a world which brings its workers down is given up


class RetryPolicy:
    """Counts the failures of one piece of work since it last made progress, and decides whether to try again.

    An outage is waited out for `timeout` seconds. A live session `outwaits_workers`, because it can tell its player
    why nothing moves. A worker that is up and refuses is asked `attempts` times in all.
    """

    def __init__(self, timeout: float, attempts: int = 3, outwaits_workers: bool = False) -> None:
        self._timeout, self._attempts, self._outwaits_workers = timeout, attempts, outwaits_workers
        self.reset()

    def reset(self) -> None:
        self._failures = self._refusals = 0
        self.outage_start: float | None = None

    def pause_after(self, error: Exception) -> float:
        """The seconds to wait before the next try. Raises the error if that is not worth it."""
        if not (isinstance(error, StageError) and self._outwaits_workers):
            self.outage_start = self.outage_start or time.monotonic()
            if time.monotonic() - self.outage_start > self._timeout:
                raise error
        if not isinstance(error, StageError):
            return JOURNAL_PAUSE_SECONDS
        if isinstance(error, WorkerAbsent):
            return WORKER_PAUSE_SECONDS
        self._failures += 1
        self._refusals += error.reason not in (Code.UNAVAILABLE, Code.NO_STATE)
        if error.reason in (Code.INVALID, Code.STALE_EPOCH) or self._refusals >= self._attempts:
            raise error
        if self._failures >= MAX_FAILURES:
            raise StageError(Code.INTERNAL, f"workers failed this session {self._failures} times in a row") from error
        return min(MAX_PAUSE_SECONDS, WORKER_PAUSE_SECONDS * (self._failures - 1))

    async def run(self, work: Callable[[], Awaitable[Result]]) -> Result:
        while True:
            try:
                return await work()
            except TRANSIENT as error:
                await asyncio.sleep(self.pause_after(error))
