"""A world's frames and its start image as JPEG files."""

import asyncio
from collections import OrderedDict

from PIL import Image

from worldloom import v1
from worldloom.inputs.pictures import decoded_bytes
from worldloom.inputs.shots import unpack_shot
from worldloom.inputs.stills import fitted, jpeg
from worldloom.journal.types import World
from worldloom.router import limits
from worldloom.router.budgets import WAIT_SECONDS, Budgets
from worldloom.router.errors import Reason, RpcError
from worldloom.router.stream.playback import WorldReader
from worldloom.router.stream.replays import POLL_SECONDS

MIN_SIDE, MAX_SIDE = 16, 2048
KEPT_BYTES = 16 * 2**20


class Thumbnails:
    """Owns the thumbnails that were asked for last, because each frame costs a decoder at least a chunk's work."""

    def __init__(self, reader: WorldReader, budgets: Budgets) -> None:
        self._reader, self._budgets = reader, budgets
        self._kept: OrderedDict[tuple[str, int, int | None, int], v1.Thumbnail] = OrderedDict()
        self._kept_bytes = 0

    async def get(self, world: World, request: v1.GetThumbnailRequest) -> v1.Thumbnail:
        frame, side = (
            _frame(world, request),
            limits.within("max_side", request.max_side or MAX_SIDE, MIN_SIDE, MAX_SIDE),
        )
        if frame is not None:
            world.check_unflagged(world.start.clock.chunk_of(frame) + 1)
        if (key := (world.id, world.timeline, frame, side)) not in self._kept:
            picture = await (self._start_image(world) if frame is None else self._decoded(world, frame))
            self._keep(key, await self._budgets.compute(world.tenant, 0, lambda: _thumbnail(picture, side, frame)))
        self._kept.move_to_end(key)
        return self._kept[key]

    async def _start_image(self, world: World) -> Image.Image:
        """Release 0.1 stored the file as it came, so it is fitted here."""
        async with self._budgets.transfers.hold((world.tenant,), timeout=WAIT_SECONDS):
            file, start = unpack_shot(await self._reader.journal.records.image(world.id)).image, world.start
            size, width, height = decoded_bytes(file), start.settings.width, start.settings.height
            return await self._budgets.compute(world.tenant, size, lambda: fitted(file, width, height, start.fit))

    async def _decoded(self, world: World, frame: int) -> Image.Image:
        while frame >= world.final_frames:  # Making it final now would let any spectator slow the player's controls.
            await asyncio.sleep(POLL_SECONDS)
            world = await self._reader.refresh(world)
        async with self._budgets.replays.hold((world.tenant, world.id), timeout=WAIT_SECONDS):
            with self._reader.playback(world, "h264_lossless") as playback:
                return await playback.picture(frame)

    def _keep(self, key: tuple[str, int, int | None, int], thumbnail: v1.Thumbnail) -> None:
        if self._kept.setdefault(key, thumbnail) is thumbnail:
            self._kept_bytes += len(thumbnail.jpeg)
        while self._kept_bytes > KEPT_BYTES and next(iter(self._kept)) != key:
            self._kept_bytes -= len(self._kept.popitem(last=False)[1].jpeg)


def _frame(world: World, request: v1.GetThumbnailRequest) -> int | None:
    """The frame that is asked for, or None for the start image."""
    if request.HasField("frame"):
        if not 0 <= request.frame < world.frames:
            raise RpcError(Reason.OUT_OF_RANGE, f"the session has {world.frames} frames, so no frame {request.frame}")
        return request.frame
    end = world.final_frames
    if world.flagged_chunk is not None:
        end = min(end, world.start.clock.first_frame(world.flagged_chunk))
    return None if request.start_image or not end else end - 1


def _thumbnail(picture: Image.Image, side: int, frame: int | None) -> v1.Thumbnail:
    picture.thumbnail((side, side))
    return v1.Thumbnail(jpeg=jpeg(picture), width=picture.width, height=picture.height, frame=frame)
