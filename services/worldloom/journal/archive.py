"""Exporting a whole world, and importing it into this or another installation.

Both go one item at a time. A large item waits for the network in a temporary file, so a slow caller holds no memory.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import IO, Protocol, TypeVar

import sqlalchemy as sa

from worldloom.journal import events, rows, sharing
from worldloom.journal.archive_checks import check_entry, check_head
from worldloom.journal.archive_format import ArchiveReader, ArchiveWriter, End, Entry, Head, spool
from worldloom.journal.errors import Conflict, JournalError, OverQuota
from worldloom.journal.records import Records
from worldloom.journal.schema import START, worlds
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Chunk, Request, Start, World
from worldloom.journal.worlds import Worlds

PIECE_BYTES = 2**20
Result = TypeVar("Result")


class Runner(Protocol):
    """Runs the work on an item of this many bytes, once there is room for it."""

    async def __call__(self, size: int, job: Callable[[], Awaitable[Result]]) -> Result: ...


async def at_once(size: int, job: Callable[[], Awaitable[Result]]) -> Result:
    return await job()


class Archive(Section):
    def __init__(self, worlds: Worlds, records: Records) -> None:
        super().__init__(worlds.database, worlds.blobs)
        self._worlds = worlds
        self._records = records

    async def export(self, world: World, run: Runner = at_once) -> AsyncGenerator[bytes, None]:
        """The world as it is now, in pieces. It may go on playing meanwhile."""
        world.check_unflagged()
        writer, world = ArchiveWriter(), await self._worlds.finalise(world)
        async with self._worlds.reading(world, world.chunks):
            for index in range(START, world.chunks):
                with spool() as file:
                    size = await self._records.size(world.id, index)
                    await run(size, partial(self._write, file, writer, world, index))
                    file.seek(0)
                    while piece := file.read(PIECE_BYTES):
                        yield piece
        yield writer.write(End())

    async def load(
        self,
        pieces: AsyncIterable[bytes],
        tenant: str,
        request_id: str = "",
        quota: int | None = None,
        check: Callable[[Head], None] = lambda _: None,
        run: Runner = at_once,
        check_chunk: Callable[[Start, Chunk], Awaitable[None]] | None = None,
        check_world: Callable[[World], Awaitable[None]] | None = None,
    ) -> World:
        """Import a file as a new world, which appears only once all of it has been checked.

        `check` may refuse it by raising, before anything is stored, `check_chunk` after each chunk, and
        `check_world` once all is stored. Its chunks do not count as usage.
        """
        reader, world = ArchiveReader(pieces), rows.new_id()
        if request_id and await self._worlds.has_used(tenant, request_id):
            await reader.skip()
            if first := await self._worlds.made_by(tenant, Request(request_id, reader.digest)):
                return first
            raise Conflict("the session that this request_id made has just been deleted; import the file again")
        try:
            await reader.begin()
            async with reader.item() as size:
                head = await run(size, partial(self._begin, world, tenant, reader, check, quota))
            last = None
            for index in range(head.chunks):
                async with reader.item() as size:
                    last = await run(size, partial(self._add_entry, world, reader, index, head, last, quota))
                if check_chunk:
                    await check_chunk(head.start, last)
            await reader.end()
            if check_world:
                await check_world(await self._worlds.get(world, importing=True))
            return await self._publish(world, Request(request_id, reader.digest) if request_id else None)
        finally:
            with suppress(JournalError):  # the journal has closed
                await asyncio.shield(self._drop_if_unpublished(world))

    async def _write(self, file: IO[bytes], writer: ArchiveWriter, world: World, index: int) -> None:
        item: Head | Entry
        if index == START:
            start = replace(world.start, parent_title="")  # An imported world has no parent.
            item = Head(start, world.inputs, world.labels, world.chunks, await self._records.image(world.id))
        else:
            (chunk,) = await self._records.chunks(world.id, [index])
            latents = await self._records.latents(world.id, index)
            item = Entry(chunk, latents, await self._records.derived(world.id, index))
        await asyncio.to_thread(lambda: file.write(writer.write(item)))

    @threaded
    def _begin(
        self, world: str, tenant: str, reader: ArchiveReader, check: Callable[[Head], None], quota: int | None
    ) -> Head:
        head = reader.head()
        head.start = replace(head.start, parent_title="")  # Nothing checks or moderates one that a file brings.
        check_head(head)
        check(head)
        with self.database.write() as connection:
            rows.insert_world(connection, world, tenant, head.start, head.inputs, head.labels, importing=True)
        self._append(world, None, {"image": head.image}, quota)
        head.image = b""  # the rest of the head is needed to the end
        return head

    @threaded
    def _add_entry(
        self, world: str, reader: ArchiveReader, index: int, head: Head, last: Chunk | None, quota: int | None
    ) -> Chunk:
        entry = reader.entry()
        check_entry(entry, index, head, last)
        derived = {"derived": entry.derived} if entry.derived else {}
        self._append(world, entry.chunk, {"latents": entry.latents, **derived}, quota)
        return replace(entry.chunk, memory=entry.chunk.memory.copy())  # or it would keep the whole item in memory

    def _append(self, world: str, chunk: Chunk | None, values: Mapping[str, object], quota: int | None) -> None:
        with ExitStack() as stack:
            blobs = {name: stack.enter_context(sharing.stored(self.blobs, value)) for name, value in values.items()}
            with self.database.write() as connection:
                row = self._unpublished(connection, world)
                sharing.charge(connection, row.tenant)
                try:
                    with connection.begin_nested():
                        return sharing.add_record(connection, row, chunk, blobs, quota)
                except OverQuota as error:
                    # Giving its bytes back in this transaction lets one of several imports that race get through.
                    sharing.drop_world(connection, row)
                    refusal = error
            raise refusal

    @threaded
    def _publish(self, world: str, request: Request | None) -> World:
        with self.database.write() as connection:
            tenant = self._unpublished(connection, world).tenant
            sharing.charge(connection, tenant)
            return rows.made_by(connection, tenant, request) or events.tell_created(
                connection, rows.change(connection, world, importing=False, **rows.request_values(request))
            )

    @threaded
    def _drop_if_unpublished(self, world: str) -> None:
        with suppress(JournalError), self.database.write() as connection:  # if this fails, a sweep finds it
            sharing.drop_world(connection, self._unpublished(connection, world))

    def _unpublished(self, connection: sa.Connection, world: str) -> rows.Row:
        query = rows.SELECT_WORLDS.where(worlds.c.id == world, worlds.c.importing)
        if (row := connection.execute(query.with_for_update()).first()) is None:
            raise Conflict("the import stalled for too long and was dropped; start it again")
        return row
