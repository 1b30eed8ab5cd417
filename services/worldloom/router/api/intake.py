"""Reading a call's requests within the budget for them.

gRPC takes in a message only when it is asked for one, but then takes all of it, and does not tell its size beforehand.
So a read counts as the largest message until it has ended.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from google.protobuf.message import DecodeError, Message
from grpc.aio import EOF, ServicerContext

from worldloom.router.budget import Owner
from worldloom.router.budgets import WAIT_SECONDS, Budgets
from worldloom.router.waiting import cancel
from worldloom.v1.limits import MAX_MESSAGE_BYTES
from worldloom.world.errors import InputError

SMALL_BYTES = 2**20  # the most that a request without a file may have
# A small request comes with its call's headers. The wait is in ticks, so that a stall of the router's own is only one.
TICKS, TICK_SECONDS = 40, 0.01
READ_SECONDS = 120.0


class Intake:
    """Reads one call's requests, and holds their share of the budget while they are in memory."""

    def __init__(
        self, call: ServicerContext, parse: Callable[[bytes], Message], budgets: Budgets, owner: Owner
    ) -> None:
        self._call, self._parse, self._budgets, self._owner = call, parse, budgets, owner

    async def small(self) -> Message:
        """Read a call's only request. It needs the budget only if it is slow to come, so no upload holds it up."""
        reading, hold = asyncio.create_task(self._read()), None
        try:
            for _ in range(TICKS):
                if (await asyncio.wait([reading], timeout=TICK_SECONDS))[0]:
                    break
            else:
                hold = self._budgets.messages.take(self._owner, MAX_MESSAGE_BYTES)
            data = await reading
        finally:
            if hold:
                hold.shrink(0)
            await cancel(reading)
        check_small(len(data or b""))
        return self._parsed(data)

    @asynccontextmanager
    async def large(self, required: bool = True) -> AsyncIterator[Any]:
        """Read the next request, which counts until the block ends. Unless it is required, the end gives None."""
        async with self._budgets.messages.hold(self._owner, MAX_MESSAGE_BYTES, WAIT_SECONDS) as hold:
            data = await self._read()
            hold.shrink(len(data or b""))
            await self._budgets.pause_before_copying(self._owner[0], hold.amount)
            request = self._parsed(data) if required or data is not None else None
            del data
            yield request

    async def stream(self) -> AsyncGenerator[Message, None]:
        while True:
            async with self.large(required=False) as request:
                if request is None:
                    return
                yield request
                del request

    async def _read(self) -> bytes | None:
        try:
            async with asyncio.timeout(READ_SECONDS):
                data = await self._call.read()
        except TimeoutError:
            raise InputError(f"the request did not arrive within {READ_SECONDS:.0f} s") from None
        return None if data is EOF else data

    def _parsed(self, data: bytes | None) -> Message:
        if data is None:
            raise InputError("the call has no request")
        try:
            return self._parse(data)
        except DecodeError as error:
            raise InputError(f"the request cannot be read: {error}") from error


def check_small(size: int) -> None:
    if size > SMALL_BYTES:
        raise InputError(f"the request has {size:,} bytes, and the limit for one without a file is {SMALL_BYTES:,}")
