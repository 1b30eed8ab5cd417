"""Writes a live session's state and player to the journal, for other routers and for the backend's events."""

import asyncio
from contextlib import suppress

from worldloom.journal.errors import Full, JournalError, Unavailable
from worldloom.journal.types import Lease
from worldloom.journal.worlds import Worlds
from worldloom.router.retry import JOURNAL_PAUSE_SECONDS

FLUSH_SECONDS = 2.0


class Announcer:
    """Owns the changes that have yet to be written. It writes each of them, in order, and the session never waits."""

    def __init__(self, lease: Lease, worlds: Worlds) -> None:
        self._lease, self._worlds = lease, worlds
        self._waiting: asyncio.Queue[tuple[str, str, str]] = asyncio.Queue()
        self._last: tuple[str, str, str] | None = None

    def add(self, state: str, detail: str, player: str) -> None:
        if (change := (state, detail, player)) != self._last:
            self._waiting.put_nowait(change)
            self._last = change

    async def flush(self) -> None:
        """Wait until all is written, but not for a journal that is away."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                await self._waiting.join()

    async def run(self) -> None:
        while True:
            change = await self._waiting.get()
            with suppress(JournalError):  # Whoever has taken the lease tells the backend.
                await self._write(*change)
            self._waiting.task_done()

    async def _write(self, state: str, detail: str, player: str) -> None:
        while True:
            try:
                return await self._worlds.set_state(self._lease, state, detail, player)
            except (Unavailable, Full):
                await asyncio.sleep(JOURNAL_PAUSE_SECONDS)
