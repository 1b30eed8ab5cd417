"""The file that carries a whole world: a signature, then a Head, one Entry for each chunk, and an End.

Each is a length (4 bytes, big-endian) and a sealed value. Its checksum covers the one before, so nothing can be left
out, reordered or mixed in. The file may come from anywhere, so all of it is checked.
"""

import math
from collections.abc import AsyncIterable
from typing import TypeVar

import msgspec

from worldloom.contract.messages import Tensor
from worldloom.journal.envelope import HEADER_BYTES, PLAIN, seal, unseal
from worldloom.journal.errors import Corrupt
from worldloom.journal.types import Chunk, Derived, Inputs, Start
from worldloom.world.action import Action
from worldloom.world.description import read_description
from worldloom.world.errors import InputError
from worldloom.world.images import check_image
from worldloom.world.memory import Memory
from worldloom.world.settings import MIN_MEMORY_BUDGET, PIXELS_PER_LATENT, check_settings
from worldloom.world.story import MAX_TURNS, Story

SIGNATURE = b"worldloom world\n"
VERSION = 2  # Format 1 is the same, without stories and shots.
MAX_ITEM_BYTES = 256 * 2**20
MAX_MEMORY_BUDGET = 4096
MAX_AMBIENCE, MAX_TEXT = 64, 65_536
ELEMENT_BYTES = {"float32": 4, "bfloat16": 2}
Item = TypeVar("Item")


class Head(msgspec.Struct, tag=True):
    start: Start
    inputs: Inputs
    labels: dict[str, str]
    chunks: int
    image: bytes


class Entry(msgspec.Struct, tag=True):
    chunk: Chunk
    latents: Tensor
    derived: Derived | None = None


class End(msgspec.Struct, tag=True):
    pass


class Writer:
    def __init__(self) -> None:
        self._previous = ""

    def write(self, item: Head | Entry | End) -> bytes:
        opening = b"" if self._previous else SIGNATURE + VERSION.to_bytes(4)
        sealed = seal(item, self._previous)
        self._previous = sealed[:HEADER_BYTES].hex()
        return opening + len(sealed).to_bytes(4) + sealed


class Reader:
    """Holds one item at a time. Raises InputError."""

    def __init__(self, pieces: AsyncIterable[bytes]) -> None:
        self._pieces = aiter(pieces)
        self._buffer = bytearray()
        self._previous = ""
        self.position = 0

    async def head(self) -> Head:
        if not await self._has(len(SIGNATURE)) or await self._take(len(SIGNATURE)) != SIGNATURE:
            raise InputError("this is not a world file; make one with `worldloom sessions export`")
        if not 1 <= (version := int.from_bytes(await self._take(4))) <= VERSION:
            raise InputError(
                f"the world file has format {version}, and this release reads up to {VERSION}; upgrade worldloom"
            )
        return await self._read(Head)

    async def entry(self) -> Entry:
        return await self._read(Entry)

    async def end(self) -> None:
        await self._read(End)
        if await self._has(1):
            raise InputError(f"the world file goes on after its end, at byte {self.position}")

    async def _read(self, kind: type[Item]) -> Item:
        damaged = InputError(f"the world file is damaged after byte {self.position}; export or copy it again")
        size = int.from_bytes(await self._take(4))
        if size > MAX_ITEM_BYTES:
            raise damaged
        sealed = await self._take(size)
        if not sealed.startswith(PLAIN):  # a small deflated item could fill the memory
            raise damaged
        try:
            item = unseal(sealed, self._previous, kind)
        except Corrupt as error:
            raise damaged from error
        self._previous = sealed[:HEADER_BYTES].hex()
        return item

    async def _has(self, size: int) -> bool:
        while len(self._buffer) < size:
            if (piece := await anext(self._pieces, None)) is None:
                return False
            self._buffer += piece
        return True

    async def _take(self, size: int) -> bytes:
        if not await self._has(size):
            raise InputError(f"the world file is cut short at byte {self.position + len(self._buffer)}; copy it again")
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        self.position += size
        return taken


def check_head(head: Head) -> None:
    check_settings(head.start.settings)
    if head.chunks < 0 or not MIN_MEMORY_BUDGET <= head.start.settings.memory_budget <= MAX_MEMORY_BUDGET:
        raise InputError("the world file's length or memory budget is out of range")
    head.start.delivery.check(head.start.settings)
    read_description(head.start.description)
    read_description(head.inputs.description)
    for turn in head.inputs.turns:
        if turn.cut:
            check_image(turn.cut)
    waiting = Story().after(head.inputs.turns[:MAX_TURNS], 0, 0)
    if len(head.inputs.turns) > MAX_TURNS or not waiting.is_sound(MAX_TURNS):
        raise InputError("the world file's waiting story inputs are out of range")


def check_entry(entry: Entry, index: int, head: Head, last: Chunk | None) -> None:
    def require(holds: bool, fault: str) -> None:
        if not holds:
            raise InputError(f"chunk {index} of the world file {fault}")

    settings, chunk, memory = head.start.settings, entry.chunk, entry.chunk.memory
    require(chunk.index == index and 0 <= chunk.timestamp < math.inf, "is out of order")
    require(len(chunk.actions) == settings.chunk_length and all(map(_is_sound, chunk.actions)), "has wrong actions")
    shot = index if chunk.image or not last else last.shot
    before = last.memory if last and shot < index else Memory()
    require(chunk.shot == shot, "is in the wrong shot")
    if chunk.image:
        check_image(chunk.image)
    if not last or chunk.description != last.description:
        read_description(chunk.description)
    audible = len(chunk.ambience) <= MAX_AMBIENCE and all(abs(level) <= MAX_AMBIENCE for level in chunk.ambience)
    require(chunk.story.is_sound(0) and audible and len(chunk.text) <= MAX_TEXT, "has an impossible story")
    # What to forget is not worked out again: another release may have chosen by other rules.
    follows = (
        memory.kept == (*(kept for kept in before.kept if kept in memory.kept), index - shot) and memory.kept[0] == 0
    )
    fits = len(memory.poses) == len(memory.kept) <= settings.memory_budget
    finite = all(math.isfinite(pose.x + pose.z + pose.yaw + pose.pitch) for pose in memory.poses)
    require(follows and fits and finite and set(memory.leaving) <= set(memory.kept[1:]), "has an impossible memory")
    tensors = [entry.latents, *([entry.derived.low_res, entry.derived.features] if entry.derived else [])]
    require(all(tensor is None or _is_whole(tensor) for tensor in tensors), "has a tensor that does not fill its shape")
    size = (settings.chunk_length, settings.height // PIXELS_PER_LATENT, settings.width // PIXELS_PER_LATENT)
    require(entry.latents.shape[-3:] == size, "has latents of another size than its settings")


def _is_sound(action: Action) -> bool:
    return math.isfinite(action.pitch + action.yaw) and abs(action.forward) <= 1 and abs(action.lateral) <= 1


def _is_whole(tensor: Tensor) -> bool:
    if len(tensor.shape) > 8 or any(side <= 0 for side in tensor.shape):
        return False
    return math.prod(tensor.shape) * ELEMENT_BYTES[tensor.dtype] == len(tensor.data)
