"""Session events, read through any number of connections."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncGenerator, Generator
from typing import Any, Self

import grpc

from worldloom import v1
from worldloom.client import arguments, replies
from worldloom.client.connection import FIRST_REPLY_SECONDS, MISSED_HEARTBEATS, Connection, Outage
from worldloom.client.errors import ApiError, UnavailableError, api_error, is_outage
from worldloom.client.event_types import SessionEvent
from worldloom.world.errors import InputError

# Events, and the cursor to go on from once they are handled.
Batch = tuple[list[v1.SessionEvent], str]


class AsyncEventWatch:
    """An iterator of session events, each once and in order. It ends only when it is closed.

    `await` or `async with` begins it, and nothing that happens after that is missed. It reads from the server only when
    its events have been taken, so a slow reader costs no memory.
    """

    def __init__(self, connection: Connection, request: v1.WatchEventsRequest) -> None:
        self._cursor = request.cursor
        self._batches = _batches(connection, request)
        self._reading: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._ready: deque[tuple[SessionEvent | None, str]] = deque()  # each with the cursor that follows it
        self._begun = self._closed = False
        self._home: tuple[int, asyncio.AbstractEventLoop] | None = None

    @property
    def cursor(self) -> str:
        """Where a later watch goes on after the last event that was taken from this one."""
        return self._cursor

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        try:
            while not (self._begun or self._closed):
                await self._read()
        except asyncio.CancelledError:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionEvent:
        if (event := await self.poll(None)) is None:
            raise StopAsyncIteration
        return event

    async def poll(self, timeout: float | None) -> SessionEvent | None:
        """Return the next event, or None if none comes within `timeout` seconds or the watch is closed."""
        timeout = None if timeout is None else arguments.number("timeout", timeout, 0)
        try:
            async with asyncio.timeout(timeout):
                while not self._closed:
                    while self._ready:
                        event, self._cursor = self._ready.popleft()
                        if event:
                            return event
                    await self._read()
        except TimeoutError:
            pass
        return None

    async def close(self) -> None:
        """End the watch. A reader that is waiting for an event gets no more."""
        was_open, self._closed = not self._closed, True
        if was_open and self._reading and self._home == (os.getpid(), asyncio.get_running_loop()):
            self._reading.cancel()
            self._closing = asyncio.create_task(self._end_call(self._reading))  # It takes a moment to settle.

    async def _end_call(self, reading: asyncio.Task[None]) -> None:
        await asyncio.gather(reading, return_exceptions=True)
        await self._batches.aclose()

    async def _read(self) -> None:
        """Wait for one more batch. The read has its own task, so a caller who stops waiting loses nothing."""
        here = os.getpid(), asyncio.get_running_loop()
        if self._home not in (None, here):
            raise InputError("this watch belongs to another process or event loop; call watch_events with its cursor")
        self._home = here
        if self._reading is None or (self._reading.done() and not self._reading.exception()):
            self._reading = asyncio.create_task(self._take_batch())
        await asyncio.wait([reading := self._reading])
        if not self._closed:
            reading.result()  # After a failure, every later read raises it again.

    async def _take_batch(self) -> None:
        messages, end = await anext(self._batches)
        if not self._cursor:
            # The present has no cursor, so a later watch goes on from just before the first event that has one.
            self._cursor = next((str(int(message.cursor) - 1) for message in messages if message.cursor), end)
        cursor = self._cursor
        for message in messages:
            cursor = message.cursor or cursor
            self._ready.append((replies.session_event(message), cursor))
        self._ready.append((None, end))
        self._begun = True


async def _batches(connection: Connection, request: v1.WatchEventsRequest) -> AsyncGenerator[Batch, None]:
    """Yield the server's answers, and after a lost connection go on from the last one's cursor.

    This holds no reference to its watch, so asyncio closes it when a watch is dropped without being closed.
    """
    outage = Outage(connection)
    try:
        while True:
            address, silence = connection.address, FIRST_REPLY_SECONDS
            events: list[v1.SessionEvent] = []  # A present that is cut short is dropped, and sent again whole.
            error: ApiError = UnavailableError("the server ended the watch")
            async with connection.new_channel(address) as channel:
                call = v1.SessionServiceStub(channel).WatchEvents(request, metadata=connection.metadata)
                try:
                    while (response := await asyncio.wait_for(call.read(), silence)) is not grpc.aio.EOF:
                        connection.answered = True
                        silence = MISSED_HEARTBEATS * response.heartbeat_seconds or silence
                        events += response.events
                        if response.cursor:
                            outage.end()
                            request.cursor = response.cursor
                            yield events, response.cursor
                            events = []
                except TimeoutError:
                    error = UnavailableError(f"the server was silent for {silence:g} s")
                except grpc.aio.AioRpcError as failure:
                    error = api_error(failure)
                finally:
                    call.cancel()
            if not is_outage(error):
                raise error
            await outage.wait(address, error)
    except (GeneratorExit, asyncio.CancelledError):
        await connection.settle()
        raise
