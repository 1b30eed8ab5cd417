"""Which failures a world waits out, and for how long."""

import time

from worldloom.contract.errors import Code, StageError
from worldloom.journal.errors import Full, Unavailable
from worldloom.router.fleet.worker import Absent

JOURNAL_RETRY_SECONDS = 0.25
ABSENT_RETRY_SECONDS = 0.1
MAX_REFUSALS = 3  # by workers that are up, without a chunk in between
MAX_FAILURES = 20  # of any kind, so that a world that brings its workers down is given up

JOURNAL_AWAY = "the journal does not answer"
PASSING = (StageError, Unavailable, Full)


class RetryPolicy:
    def __init__(self, journal_timeout: float) -> None:
        self._journal_timeout = journal_timeout
        self.clear()

    def clear(self) -> None:
        self._failures = self._refusals = 0
        self._journal_away_since: float | None = None

    def journal_answered(self) -> None:
        self._journal_away_since = None

    def pause_after(self, error: Exception) -> float:
        """Seconds to wait before trying again. Raises the error if that is not worth it."""
        if not isinstance(error, StageError):
            self._journal_away_since = self._journal_away_since or time.monotonic()
            if time.monotonic() - self._journal_away_since > self._journal_timeout:
                raise error
            return JOURNAL_RETRY_SECONDS
        if isinstance(error, Absent):
            return ABSENT_RETRY_SECONDS
        self._failures += 1
        self._refusals += error.reason not in (Code.UNAVAILABLE, Code.NO_STATE)
        hopeless = error.reason in (Code.INVALID, Code.STALE_EPOCH) or self._refusals >= MAX_REFUSALS
        if hopeless:
            raise error
        if self._failures >= MAX_FAILURES:
            raise StageError(Code.INTERNAL, f"workers failed this session {self._failures} times in a row") from error
        return min(1.0, 0.1 * (self._failures - 1))


def describe(error: Exception) -> str:
    """For the client, so without the installation's details."""
    if isinstance(error, StageError):
        return "a worker failed"
    return "the journal's storage is full" if isinstance(error, Full) else JOURNAL_AWAY
