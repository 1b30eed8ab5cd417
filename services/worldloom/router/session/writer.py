"""A live session's writes to the journal."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from worldloom.contract.messages import Tensor
from worldloom.journal.errors import Full, Unavailable
from worldloom.journal.journal import Journal
from worldloom.journal.types import Chunk, Derived, Inputs, Lease, World
from worldloom.router.options import RouterOptions
from worldloom.router.retry import RetryPolicy
from worldloom.router.session.phase import Phase
from worldloom.router.session.status import JOURNAL_AWAY, SessionStatus
from worldloom.world.story import StoredEntry

Result = TypeVar("Result")


class JournalWriter:
    """Writes under the session's lease. It repeats a write until its outcome is known, and shows any outage."""

    def __init__(self, lease: Lease, journal: Journal, status: SessionStatus, options: RouterOptions) -> None:
        self.lease, self.records = lease, journal.records
        self.retry = RetryPolicy(options.journal_timeout, outwaits_workers=True)
        self._worlds, self._status = journal.worlds, status
        self._slow_seconds = options.stage_timeout

    async def commit(self, chunk: Chunk, latents: Tensor, quota: int | None, revisable: bool) -> None:
        await self._write(lambda: self.records.commit(self.lease, chunk, latents, quota, revisable))

    async def revise(self, chunk: Chunk, latents: Tensor | None, final: bool) -> bool:
        return await self._write(lambda: self.records.revise(self.lease, chunk, latents, final))

    async def derive(self, chunk: int, derived: Derived) -> None:
        await self._write(lambda: self.records.derive(self.lease, chunk, derived))

    async def save_inputs(self, inputs: Inputs, edits: int, entries: Sequence[StoredEntry]) -> bool:
        save = secrets.token_hex(8)
        return await self._write(lambda: self._worlds.save_inputs(self.lease, inputs, edits, entries, save))

    async def edited_since(self, edits: int) -> World | None:
        return await self._write(lambda: self._worlds.edited_since(self.lease.world, edits))

    async def wait_out(self, error: Exception) -> None:
        """Raises the error if the session should give up."""
        seconds = self.retry.pause_after(error)
        self._status.recover_from(error)
        await asyncio.sleep(seconds)

    async def _write(self, write: Callable[[], Awaitable[Result]]) -> Result:
        loop = asyncio.get_running_loop()
        while True:
            # A store that hangs gives no error for a long time.
            notice = loop.call_later(self._slow_seconds, self._status.enter, Phase.RECOVERING, JOURNAL_AWAY)
            try:
                result = await write()
            except (Unavailable, Full) as error:
                await self.wait_out(error)
            else:
                self.retry.outage_start = None
                return result
            finally:
                notice.cancel()
