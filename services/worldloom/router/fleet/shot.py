"""A run of chunks that grew from one image. The denoiser knows only the shot, and counts its chunks from 0."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from worldloom.contract.errors import StageError
from worldloom.contract.feed import ConditioningFeed
from worldloom.contract.messages import Tensor


class Picture:
    """An image's conditioning, encoded when it is first needed and again after a failure."""

    def __init__(self, encode: Callable[[], Awaitable[ConditioningFeed]]) -> None:
        self._encode = encode
        self._feed: ConditioningFeed | None = None
        self._lock = asyncio.Lock()

    async def read(self, part: Callable[[ConditioningFeed], Awaitable[tuple[Tensor, ...]]]) -> tuple[Tensor, ...]:
        async with self._lock:
            feed = self._feed = self._feed or await self._encode()
        try:
            return await part(feed)
        except StageError:
            if self._feed is feed:
                self._feed = None
            raise

    def release(self) -> None:
        feed, self._feed = self._feed, None
        if feed:
            feed.close()


@dataclass(frozen=True)
class Shot:
    """Chunks here are the world's."""

    first: int
    picture: Picture

    async def y(self, chunk: int) -> tuple[Tensor, ...]:
        return await self.picture.read(lambda feed: feed.y(chunk - self.first))

    async def y_low(self, chunk: int) -> tuple[Tensor, ...]:
        return await self.picture.read(lambda feed: feed.y_low(chunk - self.first))
