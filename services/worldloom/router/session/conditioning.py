"""One world's encoded prompts and images."""

import asyncio
from typing import NamedTuple

from worldloom.contract.errors import StageError
from worldloom.contract.feed import ConditioningFeed
from worldloom.contract.messages import Conditioning, EncodeImage, SeeWeather, Tensor, WeatherNames
from worldloom.journal.records import Records
from worldloom.journal.types import Chunk, World
from worldloom.router.fleet.encoder import RemoteEncoder
from worldloom.router.waiting import cancel, may_go_unheard

TEXTS_KEPT = 4
IMAGES_KEPT = 3


class Shot(NamedTuple):
    """A run of chunks that grew from one image. A cut starts a new one."""

    first: int = 0  # its first chunk
    image: bytes = b""  # empty for the world's start image


class ConditioningCache:
    """Owns the last few encoded prompts and images. Each is encoded when it is first needed, and after a failure."""

    def __init__(self, world: World, records: Records, encoder: RemoteEncoder) -> None:
        self._world, self._records, self._encoder = world, records, encoder
        self._texts: dict[str, asyncio.Task[Tensor]] = {}  # the last used at the end
        self._feeds: dict[bytes, ConditioningFeed] = {}  # by image, likewise
        self._opening_feed = asyncio.Lock()
        self._shot = Shot(-1)  # the last one asked for
        self._seen: dict[int, str] = {}  # the last answer of weather_before, by its chunk

    async def text(self, text: str) -> Tensor:
        task = self._texts.pop(text, None)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = may_go_unheard(asyncio.create_task(self._encoder.encode(text)))
        self._texts[text] = task
        for old in list(self._texts)[:-TEXTS_KEPT]:
            if self._texts[old].done():
                del self._texts[old]
        return await asyncio.shield(task)

    async def negative_text(self) -> Tensor | None:
        settings = self._world.start.settings
        return await self.text(settings.negative_prompt) if settings.guided else None

    async def image(self, shot: Shot, chunk: int) -> Conditioning:
        """What the denoiser needs of the shot's image for one of the world's chunks."""
        async with self._opening_feed:
            known = self._feeds.pop(shot.image, None)
            feed = self._feeds[shot.image] = known or await self._encode(shot.image)
        for old in list(self._feeds)[:-IMAGES_KEPT]:
            self._feeds.pop(old).close()
        try:
            return await feed.of(chunk - shot.first)
        except StageError:
            if self._feeds.get(shot.image) is feed:
                del self._feeds[shot.image]
            raise

    async def shot_of(self, chunk: Chunk | None) -> Shot:
        """None stands for the world's start."""
        if chunk is None:
            return Shot()
        if self._shot.first != chunk.shot or chunk.index == chunk.shot:
            first = (
                chunk if chunk.index == chunk.shot else (await self._records.chunks(self._world.id, [chunk.shot]))[0]
            )
            self._shot = Shot(first.index, first.image)
        return self._shot

    async def weather_before(self, shot: Shot, chunk: int) -> str:
        """The weather in the picture as a stored chunk of this shot began, or "" if the model cannot tell."""
        if chunk not in self._seen and self._encoder.choose().model.sees_weather:
            last = chunk > shot.first  # A shot's first latent frame is its image.
            latents = await self._records.latents(self._world.id, chunk - last)
            seen = await self._encoder.ask(SeeWeather(self._world.start.settings, latents, last), WeatherNames)
            self._seen = {chunk: seen.names[0]}
        return self._seen.get(chunk, "")

    async def release(self) -> None:
        texts, feeds = self._texts.values(), self._feeds.values()
        self._texts, self._feeds = {}, {}
        for feed in feeds:
            feed.close()
        await cancel(*texts)

    async def _encode(self, image: bytes) -> ConditioningFeed:
        start, image = self._world.start, image or await self._records.image(self._world.id)
        return ConditioningFeed(self._encoder.choose(), EncodeImage(image, start.fit, start.settings))
