"""A start image's conditioning, usable as it arrives: the first chunk needs only its own part."""

import asyncio
from contextlib import aclosing

from msgspec.structs import replace

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Conditioning, EncodeImage, Fitting
from worldloom.contract.worker import StageClient

POLL_SECONDS = 0.1


class ConditioningFeed:
    """Collects the encoder's replies for one image in the background, and hands each chunk its own."""

    def __init__(self, encoder: StageClient, request: EncodeImage) -> None:
        self._chunks: list[Conditioning] = []
        self._changed = asyncio.Event()
        self._task = asyncio.create_task(self._collect(encoder, request))
        self._task.add_done_callback(self._finished)

    async def of(self, chunk: int) -> Conditioning:
        """Raises the encoder's StageError, and then this feed is of no more use."""
        while len(self._chunks) <= chunk and not self._task.done():
            self._changed.clear()
            await self._changed.wait()
        if len(self._chunks) <= chunk:
            if self._task.cancelled():
                raise StageError(Code.UNAVAILABLE, "the start image's encoding was abandoned")
            self._task.result()
        return self._chunks[min(chunk, len(self._chunks) - 1)]

    def close(self) -> None:
        self._task.cancel()

    async def _collect(self, encoder: StageClient, request: EncodeImage) -> None:
        request, reply = replace(request, may_defer=True), None
        while True:
            async with aclosing(encoder.call(request)) as replies:
                async for reply in replies:
                    if isinstance(reply, Conditioning):
                        self._chunks.append(reply)
                        self._changed.set()
            if not isinstance(reply, Fitting):
                return
            request = replace(request, image=b"", ticket=reply.ticket)
            await asyncio.sleep(POLL_SECONDS)

    def _finished(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            task.exception()  # Whoever waits is told; if nobody does, it is no fault.
        self._changed.set()
