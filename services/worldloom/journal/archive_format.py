"""The file that carries a whole world: a signature, then a Head, one Entry for each chunk, and an End.

Each is a length (4 bytes, big-endian) and a sealed value. Its checksum covers the one before, so nothing can be left
out, reordered or mixed in.
"""

import hashlib
import tempfile
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import IO, TypeVar

import msgspec

from worldloom.contract.messages import Tensor
from worldloom.journal.envelope import HEADER_BYTES, PLAIN, seal, unseal
from worldloom.journal.errors import Corrupt
from worldloom.journal.titles import move_title
from worldloom.journal.types import Chunk, Derived, Inputs, Start
from worldloom.world.errors import InputError

SIGNATURE = b"worldloom world\n"
VERSION = 3  # Format 2 is the same without a title, and format 1 also without stories and shots.
MAX_ITEM_BYTES = 256 * 2**20
SPOOL_BYTES = 4 * 2**20  # An item that is larger than this goes to a temporary file.
TAIL_BYTES = 2 * HEADER_BYTES  # The file's last so many bytes hold the End's checksum.
Item = TypeVar("Item")


class Head(msgspec.Struct, tag=True):
    """The first item: how the world started, its inputs and labels, and how many entries follow."""

    start: Start
    inputs: Inputs
    labels: dict[str, str]
    chunks: int
    image: bytes


class Entry(msgspec.Struct, tag=True):
    """One chunk's record and tensors."""

    chunk: Chunk
    latents: Tensor
    derived: Derived | None = None


class End(msgspec.Struct, tag=True):
    """The last item. Its checksum stands for the whole file."""


class ArchiveWriter:
    """Turns items into the bytes of a world file, and chains each item's checksum to the one before."""

    def __init__(self) -> None:
        self._previous = ""

    def write(self, item: Head | Entry | End) -> bytes:
        opening = b"" if self._previous else SIGNATURE + VERSION.to_bytes(4)
        sealed = seal(item, self._previous)
        self._previous = sealed[:HEADER_BYTES].hex()
        return opening + len(sealed).to_bytes(4) + sealed


def spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(SPOOL_BYTES)


class ArchiveReader:
    """Reads a world file from a stream of bytes, and raises InputError if it is damaged.

    `item` receives an item's bytes without blocking. Inside its block, `head` or `entry` decodes them as a separate
    step, which may block.
    """

    _item: IO[bytes]

    def __init__(self, pieces: AsyncIterable[bytes]) -> None:
        self._pieces = aiter(pieces)
        self._unread = memoryview(b"")
        self._tail = b""
        self._previous = ""
        self._version = VERSION
        self._position = self._item_position = 0

    @property
    def digest(self) -> str:
        """A hash that identifies the file, once it has been read to its end. The last checksum stands for all of it."""
        return hashlib.sha256(self._tail).hexdigest()

    async def begin(self) -> None:
        if await self._take_up_to(len(SIGNATURE)) != SIGNATURE:
            raise InputError("this is not a world file; make one with `worldloom sessions export`")
        self._version = await self._number()
        if not 1 <= self._version <= VERSION:
            raise InputError(
                f"the world file has format {self._version}, and this release reads up to {VERSION}; upgrade worldloom"
            )

    @asynccontextmanager
    async def item(self) -> AsyncIterator[int]:
        """Receive the next item into a temporary file, and yield its size."""
        self._item_position = self._position
        if (size := await self._number()) > MAX_ITEM_BYTES:
            raise self._damaged()
        with spool() as self._item:
            while missing := size - self._item.tell():
                self._item.write(await self._take(min(missing, SPOOL_BYTES // 4)))
            yield size

    def head(self) -> Head:
        head = self._decode(Head)
        if self._version < 3:
            head.start, head.labels = move_title(head.start, head.labels)
        return head

    def entry(self) -> Entry:
        return self._decode(Entry)

    async def end(self) -> None:
        async with self.item() as size:
            if size > TAIL_BYTES:
                raise self._damaged()
            self._decode(End)
        if await self._take_up_to(1):
            raise InputError(f"the world file goes on after its end, at byte {self._position - 1}")

    async def skip(self) -> None:
        """Read the rest of the stream without decoding it, so that `digest` is known."""
        while await self._fill():
            self._unread = memoryview(b"")

    def _decode(self, kind: type[Item]) -> Item:
        self._item.seek(0)
        sealed = self._item.read()
        if not sealed.startswith(PLAIN):  # a small deflated item could fill the memory
            raise self._damaged()
        try:
            item = unseal(sealed, self._previous, kind)
        except Corrupt as error:
            raise self._damaged() from error
        self._previous = sealed[:HEADER_BYTES].hex()
        return item

    def _damaged(self) -> InputError:
        return InputError(f"the world file is damaged after byte {self._item_position}; export or copy it again")

    async def _number(self) -> int:
        return int.from_bytes(await self._take(4))

    async def _take(self, size: int) -> bytes:
        if len(taken := await self._take_up_to(size)) < size:
            raise InputError(f"the world file is cut short at byte {self._position}; copy it again")
        return taken

    async def _take_up_to(self, size: int) -> bytes:
        taken = bytearray()
        while len(taken) < size and await self._fill():
            missing = size - len(taken)
            taken += self._unread[:missing]
            self._unread = self._unread[missing:]
        self._position += len(taken)
        return bytes(taken)

    async def _fill(self) -> bool:
        while not self._unread:
            if (piece := await anext(self._pieces, None)) is None:
                return False
            self._unread, self._tail = memoryview(piece), (self._tail + piece[-TAIL_BYTES:])[-TAIL_BYTES:]
        return True
