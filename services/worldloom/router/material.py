"""What the denoiser and the decoder need of a world: its records, and its encoded prompts and image."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

from worldloom.contract.errors import Reason, StageError
from worldloom.contract.feed import ConditioningFeed
from worldloom.contract.messages import EncodeImage, EncodeText, Tensor, Text
from worldloom.contract.roster import StageName
from worldloom.journal.journal import Journal
from worldloom.journal.types import World
from worldloom.router.calls import URGENT, Line, Patience
from worldloom.router.fleet import Fleet
from worldloom.router.lane import Lane
from worldloom.router.waiting import cancel

TEXTS_KEPT = 4


class Material:
    def __init__(self, world: World, journal: Journal, fleet: Fleet) -> None:
        self.id = world.id
        self.start = world.start
        self.settings = world.start.settings
        self.records = journal.records
        self._patience: defaultdict[StageName, Patience] = defaultdict(
            lambda: Patience(lambda: fleet.timeout(world.start))
        )
        self._fleet = fleet
        self._texts: dict[str, asyncio.Task[Tensor]] = {}
        self._upcoming: str | None = None
        self._feed: ConditioningFeed | None = None
        self._feed_lock = asyncio.Lock()

    def line(self, lane: Lane) -> Line:
        return Line(lane, self._patience[lane.stage])

    def made_progress(self) -> None:
        for patience in self._patience.values():
            patience.made_progress()

    def prefetch(self, text: str) -> None:
        """Encode a prompt that will soon be needed. Of a burst, only the first and the last reach the encoder."""
        self._upcoming = text
        self._encode_upcoming()

    async def text(self, text: str) -> Tensor:
        return await asyncio.shield(self._encoding(text))

    async def y(self, chunk: int) -> tuple[Tensor, ...]:
        return await self._conditioning(lambda feed: feed.y(chunk))

    async def y_low(self, chunk: int) -> tuple[Tensor, ...]:
        return await self._conditioning(lambda feed: feed.y_low(chunk))

    async def release(self) -> None:
        texts, feed = self._texts.values(), self._feed
        self._texts, self._upcoming, self._feed = {}, None, None
        if feed:
            feed.close()
        await cancel(*texts)

    def _encode_upcoming(self) -> None:
        if self._upcoming is not None and all(task.done() for task in self._texts.values()):
            text, self._upcoming = self._upcoming, None
            self._encoding(text)

    def _encoding(self, text: str) -> asyncio.Task[Tensor]:
        task = self._texts.pop(text, None)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(self._encode(text))
            task.add_done_callback(self._encoded)
        self._texts[text] = task
        for old in list(self._texts)[:-TEXTS_KEPT]:
            if self._texts[old].done():
                del self._texts[old]
        return task

    def _encoded(self, task: asyncio.Task[Tensor]) -> None:
        if not task.cancelled():
            task.exception()  # whoever waits is told, and perhaps nobody does
        self._encode_upcoming()

    async def _encode(self, text: str) -> Tensor:
        for reply in await self._encoder().run(EncodeText(text), time.monotonic() + URGENT):
            if isinstance(reply, Text):
                return reply.embedding
        raise StageError(Reason.INTERNAL, "the encoder did not answer with a text")

    async def _conditioning(
        self, read: Callable[[ConditioningFeed], Awaitable[tuple[Tensor, ...]]]
    ) -> tuple[Tensor, ...]:
        async with self._feed_lock:
            if self._feed is None:
                image = await self.records.image(self.id)
                request = EncodeImage(image, self.start.fit, self.settings.height, self.settings.width)
                self._feed = ConditioningFeed(self._encoder(), request, self.settings.chunk_length)
            feed = self._feed
        try:
            return await read(feed)
        except StageError:
            if self._feed is feed:
                self._feed = None
            raise

    def _encoder(self) -> Line:
        return self.line(self._fleet.any_serving("encoder", self.start))
