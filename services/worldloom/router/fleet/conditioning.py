"""What the denoiser and the decoder need of a world: its records, and its encoded prompts and images."""

import asyncio
import time
from collections import defaultdict

from worldloom.contract.feed import ConditioningFeed
from worldloom.contract.messages import EncodeImage, EncodeText, Tensor, Text
from worldloom.contract.roster import StageName
from worldloom.journal.journal import Journal
from worldloom.journal.types import Chunk, World
from worldloom.router.fleet.calls import URGENT, AdaptiveTimeout, RemoteStage
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.shot import Picture, Shot
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.router.waiting import cancel

TEXTS_KEPT = 4
PICTURES_KEPT = 3


class ConditioningCache:
    def __init__(self, world: World, journal: Journal, fleet: Fleet) -> None:
        self.id = world.id
        self.start = world.start
        self.settings = world.start.settings
        self.clock = world.start.clock
        self.records = journal.records
        self.reading = lambda: journal.worlds.reading(world)  # see Worlds.reading
        self._patience: defaultdict[StageName, AdaptiveTimeout] = defaultdict(
            lambda: AdaptiveTimeout(lambda: fleet.timeout(world.start.settings, world.start.fingerprint))
        )
        self._fleet = fleet
        self._texts: dict[str, asyncio.Task[Tensor]] = {}
        self._pictures: dict[bytes, Picture] = {}  # by image; the start image's is b""
        self._shot: tuple[int, bytes] | None = None  # the first chunk and the image of the last one asked for

    def line(self, lane: WorkerHandle) -> RemoteStage:
        return RemoteStage(lane, self._patience[lane.stage])

    def encoder(self) -> RemoteStage:
        return self.line(self._fleet.any_serving("encoder", self.start))

    def made_progress(self) -> None:
        for patience in self._patience.values():
            patience.made_progress()

    async def text(self, text: str) -> Tensor:
        return await asyncio.shield(self._encoding(text))

    def new_shot(self, first: int, image: bytes) -> Shot:
        picture = self._pictures.pop(image, None) or Picture(lambda: self._encode_image(image))
        self._pictures[image] = picture
        for old in list(self._pictures)[:-PICTURES_KEPT]:
            self._pictures.pop(old).release()
        return Shot(first, picture)

    async def shot_of(self, chunk: Chunk | None) -> Shot:
        """None stands for the world's start."""
        if chunk is None:
            return self.new_shot(0, b"")
        if chunk.index == chunk.shot:
            self._shot = chunk.shot, chunk.image
        elif self._shot is None or self._shot[0] != chunk.shot:
            (opening,) = await self.records.chunks(self.id, [chunk.shot])
            self._shot = chunk.shot, opening.image
        return self.new_shot(*self._shot)

    async def release(self) -> None:
        texts, pictures = self._texts.values(), self._pictures.values()
        self._texts, self._pictures = {}, {}
        for picture in pictures:
            picture.release()
        await cancel(*texts)

    def _encoding(self, text: str) -> asyncio.Task[Tensor]:
        task = self._texts.pop(text, None)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(self._encode(text))
            # Whoever waits is told of a failure, and perhaps nobody does.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._texts[text] = task
        for old in list(self._texts)[:-TEXTS_KEPT]:
            if self._texts[old].done():
                del self._texts[old]
        return task

    async def _encode(self, text: str) -> Tensor:
        request = EncodeText(text, rebuilt_tokenizer=not self.start.prompt.revision)
        return (await self.encoder().ask(request, Text, time.monotonic() + URGENT)).embedding

    async def _encode_image(self, image: bytes) -> ConditioningFeed:
        image = image or await self.records.image(self.id)
        request = EncodeImage(image, self.start.fit, self.settings.height, self.settings.width)
        return ConditioningFeed(self.encoder(), request, self.settings.chunk_length)
