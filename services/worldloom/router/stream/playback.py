"""Video of final chunks, decoded from the journal beside whatever else the world is doing."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from PIL import Image

from worldloom.contract.messages import Codec, Frames
from worldloom.journal.journal import Journal
from worldloom.journal.types import Chunk, World
from worldloom.media.key_frames import decode_key_frame
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.remote import UNHURRIED, AdaptiveTimeout, RemoteDecoder
from worldloom.router.retry import RetryPolicy
from worldloom.world.pose import Pose


@dataclass(frozen=True)
class WorldReader:
    """Read access to stored worlds and their video. It waits out an outage for `timeout` seconds."""

    journal: Journal
    fleet: Fleet
    timeout: float

    async def refresh(self, world: World) -> World:
        """The world as it is now. Raises Rewound."""
        return await RetryPolicy(self.timeout).run(lambda: self.latest(world))

    async def latest(self, world: World) -> World:
        """As `refresh`, but it tries once. A chunk that a dead router was steering is made final."""
        world = await self.journal.worlds.refresh(world)
        return world if world.holder else await self.journal.worlds.finalise(world)

    def playback(self, world: World, codec: Codec | None = None) -> "Playback":
        return Playback(world, codec or world.start.codec, self)


class Playback:
    """Owns one decoder stream for a world's past, and builds it again on another worker if it is lost."""

    def __init__(self, world: World, codec: Codec, reader: WorldReader) -> None:
        self._world, self._codec, self._reader = world, codec, reader
        self._timeout = AdaptiveTimeout(reader.fleet, world.start)
        self._decoder: RemoteDecoder | None = None

    async def play_chunk(
        self, frame: int, show: Callable[[Chunk, Frames], None], key_frame: bool = False, bitrate: int | None = None
    ) -> None:
        """Show the frames from this one to its chunk's end, each once, whichever workers fail meanwhile."""
        world, journal, index = self._world, self._reader.journal, self._world.start.clock.chunk_of(frame)

        async def attempt() -> None:
            def on_frames(frames: Frames) -> None:
                nonlocal frame
                frame = frames.packets[-1].frame + 1
                show(chunk, frames)

            async with journal.worlds.reading(world, shown=index + 1):
                chunk = await self._read_chunk(index)
                latents = await journal.records.latents(world.id, index)
                decoder = self._working_decoder()
                await decoder.seek(index, UNHURRIED)
            await decoder.decode(chunk, latents, time.monotonic() + UNHURRIED, on_frames, frame, key_frame, bitrate)

        await RetryPolicy(self._reader.timeout).run(attempt)
        self._timeout.expired.clear()

    async def picture(self, frame: int) -> Image.Image:
        shown: list[Frames] = []
        await self.play_chunk(frame, lambda _, frames: shown.append(frames), key_frame=True)
        return await asyncio.to_thread(decode_key_frame, shown[0].packets[0].data)

    def release(self) -> None:
        """Free the decoder's state. The next chunk builds it again, and starts on a key frame."""
        if self._decoder:
            self._decoder.close()
            self._decoder = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    async def _read_chunk(self, index: int) -> Chunk:
        """The chunk's record, with the start pose that an earlier release did not store."""
        records = self._reader.journal.records
        (chunk,) = await records.chunks(self._world.id, [index])
        if chunk.start_pose:
            return chunk
        before = await records.last_of(self._world.id, index) if index != chunk.shot else None
        return replace(chunk, start_pose=before.pose if before else Pose())

    def _working_decoder(self) -> RemoteDecoder:
        if not (self._decoder and self._decoder.healthy):
            self.release()
            worker = self._reader.fleet.any_serving("decoder", self._world.start)
            self._decoder = RemoteDecoder(worker, self._timeout, self._world, self._reader.journal.records, self._codec)
        return self._decoder
