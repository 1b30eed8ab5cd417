"""What callers may take of a router: its memory, its cores and the decoder streams that need no slot."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from worldloom.access.access import Access
from worldloom.heap import trim_heap
from worldloom.inputs.pictures import decoded_bytes
from worldloom.inputs.script import field
from worldloom.inputs.shots import stored_reference
from worldloom.router.budget import Budget
from worldloom.router.errors import drop_tracebacks
from worldloom.router.waiting import finish
from worldloom.v1.limits import MAX_MESSAGE_BYTES
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings

Result = TypeVar("Result")

WAIT_SECONDS = 30.0  # for which a call waits for its turn, before it is refused
MESSAGES = 8  # of the largest size, at once
CALLS = 4  # short ones that use the database. More would only make commits wait, for its lock and for the interpreter
TRANSFERS = 32  # each holds a few MiB, and a temporary file
QUICK_COPY_BYTES, COPIED_BYTES_PER_SECOND = 16 * 2**20, 48 * 2**20
ITEM_COPIES = 4  # that are in memory at once, as an item is decoded and sealed again
WORK_BYTES = 640 * 2**20
# A job also takes a core, so each counts as at least a quarter. Beside the largest there is room for a small one.
SMALLEST_JOB, LARGEST_JOB = WORK_BYTES // 4, WORK_BYTES * 3 // 4


class Budgets:
    """Owns one Budget for each scarce thing, and runs heavy jobs within them."""

    def __init__(self, access: Access, max_replays: int) -> None:
        several = access.has_several_tenants
        self.messages = Budget(MESSAGES * MAX_MESSAGE_BYTES, "requests in transit", several)
        self.calls = Budget(CALLS, "calls in progress", several)
        self.transfers = Budget(TRANSFERS, "imports and exports", several)
        # Decoder streams that take no slot. Exports cannot lock out those who only have to catch up with live video.
        self.replays = Budget(max_replays, "exports and replays", several)
        self.catch_ups = Budget(max_replays, "subscribers who are catching up", several)
        self._copies = Budget(1, "large requests", several)
        self._work = Budget(WORK_BYTES, "pictures and files being decoded", several)

    async def pause_before_copying(self, tenant: str, size: int) -> None:
        """Nothing else runs while a large message is copied. Pauses between such copies let chunks through."""
        if size > QUICK_COPY_BYTES:
            async with self._copies.hold((tenant,)):
                await asyncio.sleep(size / COPIED_BYTES_PER_SECOND)

    async def copy_item(self, tenant: str, size: int, job: Callable[[], Awaitable[Result]]) -> Result:
        """Run the work on one item of a world file."""
        await self.pause_before_copying(tenant, size)
        return await self._run(tenant, ITEM_COPIES * size, job)

    async def _run(self, tenant: str, size: int, job: Callable[[], Awaitable[Result]]) -> Result:
        """Run a job that needs `size` bytes and waits for no caller. It counts until it ends, even if cancelled."""
        async with self._work.hold((tenant,), min(max(size, SMALLEST_JOB), LARGEST_JOB)):
            try:
                return await finish(job())
            except InputError as error:
                drop_tracebacks(error)
                raise
            finally:
                if size > SMALLEST_JOB:
                    await asyncio.to_thread(trim_heap)

    async def compute(self, tenant: str, size: int, job: Callable[[], Result]) -> Result:
        """Run a job that needs `size` bytes, in a thread."""
        return await self._run(tenant, size, lambda: asyncio.to_thread(job))

    async def convert_picture(self, tenant: str, file: bytes, convert: Callable[[bytes], bytes]) -> bytes:
        size = await self.compute(tenant, 0, lambda: decoded_bytes(file))
        return await self.compute(tenant, size, lambda: convert(file))

    async def convert_references(self, tenant: str, files: Mapping[str, bytes], settings: Settings) -> dict[str, bytes]:
        converted = {}
        for name, file in sorted(files.items()):
            with field(f"reference {quoted(name)}"):
                converted[name] = await self.convert_picture(
                    tenant, file, lambda each: stored_reference(each, settings)
                )
        return converted
