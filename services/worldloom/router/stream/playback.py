"""Video of committed chunks, decoded from the journal beside whatever else the world is doing."""

import asyncio
import time
from collections.abc import Callable
from typing import Self

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Codec, Frames
from worldloom.journal.errors import Unavailable
from worldloom.journal.types import Chunk
from worldloom.router.fleet.calls import UNHURRIED
from worldloom.router.fleet.conditioning import ConditioningCache
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.remote import RemoteDecoder

RETRY_SECONDS = 0.25
MAX_FAILURES = 3  # other than absences


class Playback:
    def __init__(self, material: ConditioningCache, fleet: Fleet, codec: Codec, give_up_after: float) -> None:
        self._material = material
        self._fleet = fleet
        self._codec = codec
        self._give_up_after = give_up_after
        self._decoder: RemoteDecoder | None = None

    async def play_chunk(
        self, frame: int, show: Callable[[Chunk, Frames], None], key_frame: bool = False, bitrate: int | None = None
    ) -> None:
        """Show the frames from this one to its chunk's end, each once, whichever workers fail meanwhile."""
        material, index = self._material, self._material.clock.chunk_of(frame)
        failures, give_up = 0, None

        def on_frames(frames: Frames) -> None:
            nonlocal frame
            frame = frames.packets[-1].frame + 1
            show(chunk, frames)

        while True:
            try:
                async with material.reading():
                    (chunk,) = await material.records.chunks(material.id, [index])
                    latents = await material.records.latents(material.id, index)
                    decoder = self._working_decoder()
                    await decoder.seek(index, UNHURRIED)
                await decoder.decode(chunk, latents, time.monotonic() + UNHURRIED, on_frames, frame, key_frame, bitrate)
            except (StageError, Unavailable) as error:
                failures += isinstance(error, StageError) and error.reason not in (
                    Code.UNAVAILABLE,
                    Code.NO_STATE,
                )
                give_up = give_up or time.monotonic() + self._give_up_after
                if failures >= MAX_FAILURES or time.monotonic() > give_up:
                    raise
                await asyncio.sleep(RETRY_SECONDS)
            else:
                material.made_progress()
                return

    def rest(self) -> None:
        """Free the decoder's state. The next chunk builds it again, and starts on a key frame."""
        if self._decoder:
            self._decoder.close()
            self._decoder = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.rest()

    def _working_decoder(self) -> RemoteDecoder:
        if not (self._decoder and self._decoder.sound):
            self.rest()
            lane = self._fleet.any_serving("decoder", self._material.start)
            self._decoder = RemoteDecoder.borrowed(self._material, lane, self._codec)
        return self._decoder
