"""A start image's conditioning, usable as it arrives: the first chunk needs only its own frames."""

import asyncio
from contextlib import aclosing

from msgspec.structs import replace

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Conditioning, EncodeImage, Fitting, Tensor
from worldloom.contract.worker import StageClient

POLL_SECONDS = 0.1


class ConditioningFeed:
    def __init__(self, encoder: StageClient, request: EncodeImage, chunk_length: int) -> None:
        """Starts encoding at once, in the background."""
        self.chunk_length = chunk_length
        self._frames: list[Conditioning] = []
        self._changed = asyncio.Event()
        self._task = asyncio.create_task(self._collect(encoder, request))
        self._task.add_done_callback(self._finished)

    async def y(self, chunk: int) -> tuple[Tensor, ...]:
        """For Generate and Record. Raises the encoder's StageError, and then this feed is of no more use."""
        return tuple(frame.y for frame in await self._run(chunk, self.chunk_length))

    async def y_low(self, chunk: int) -> tuple[Tensor, ...]:
        return tuple(frame.y_low for frame in await self._run(chunk, self.chunk_length // 2))

    def close(self) -> None:
        self._task.cancel()

    async def _run(self, chunk: int, length: int) -> list[Conditioning]:
        end = (chunk + 1) * length
        while len(self._frames) < end and not self._task.done():
            self._changed.clear()
            await self._changed.wait()
        if len(self._frames) < end:
            if self._task.cancelled():
                raise StageError(Code.UNAVAILABLE, "the start image's encoding was abandoned")
            self._task.result()
        return self._frames[end - length : end] or self._frames[-1:]

    async def _collect(self, encoder: StageClient, request: EncodeImage) -> None:
        request, reply = replace(request, may_defer=True), None
        while True:
            async with aclosing(encoder.call(request)) as replies:
                async for reply in replies:
                    if isinstance(reply, Conditioning):
                        self._frames.append(reply)
                        self._changed.set()
            if not isinstance(reply, Fitting):
                return
            request = replace(request, image=b"", ticket=reply.ticket)
            await asyncio.sleep(POLL_SECONDS)

    def _finished(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            task.exception()  # Whoever waits is told; if nobody does, it is no fault.
        self._changed.set()
