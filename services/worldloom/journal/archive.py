"""Exporting a whole world, and importing it into this or another installation. Both hold one chunk at a time."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator, Mapping
from contextlib import ExitStack, suppress

import sqlalchemy as sa

from worldloom.journal import rows, sharing
from worldloom.journal.archive_format import End, Entry, Head, Reader, Writer, check_entry, check_head
from worldloom.journal.errors import Conflict, JournalError, OverQuota
from worldloom.journal.records import Records
from worldloom.journal.schema import START, worlds
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Chunk, World
from worldloom.journal.worlds import Worlds

PIECE_BYTES = 2**20


class Archive(Section):
    def __init__(self, worlds: Worlds, records: Records) -> None:
        super().__init__(worlds.database, worlds.blobs)
        self._worlds = worlds
        self._records = records

    async def export(self, world_id: str) -> AsyncGenerator[bytes, None]:
        """The world as it is now, in pieces. It may go on playing meanwhile."""
        world, writer = await self._worlds.get(world_id), Writer()
        image = await self._records.image(world_id)
        for piece in _pieces(writer.write(Head(world.start, world.inputs, world.labels, world.chunks, image))):
            yield piece
        for index in range(world.chunks):
            (chunk,) = await self._records.chunks(world_id, [index])
            entry = Entry(
                chunk, await self._records.latents(world_id, index), await self._records.derived(world_id, index)
            )
            for piece in _pieces(await asyncio.to_thread(writer.write, entry)):
                yield piece
        if (await self._worlds.get(world_id)).timeline != world.timeline:
            raise Conflict(f"session {world_id} was rewound during its export; export it again")
        yield writer.write(End())

    async def load(
        self,
        pieces: AsyncIterable[bytes],
        tenant: str,
        labels: Mapping[str, str] | None = None,
        request_id: str = "",
        max_bytes: int | None = None,
        check: Callable[[Head], None] | None = None,
    ) -> World:
        """Import a file as a new world, which appears only once all of it has been checked.

        `check` may refuse it by raising, before anything is stored. Its chunks do not count as usage.
        """
        if first := await self._worlds.made_by(tenant, request_id):
            return first
        reader = Reader(pieces)

        def check_size() -> None:
            if max_bytes is not None and reader.position > max_bytes:
                raise OverQuota(f"the world file is larger than the {max(max_bytes, 0)} bytes left to tenant {tenant}")

        head = await reader.head()
        if labels is not None:
            head.labels = dict(labels)
        check_size()
        check_head(head)
        if check:
            check(head)
        world = await self._begin(tenant, head)
        try:
            await self._append(world, None, {"image": head.image})
            last = None
            for index in range(head.chunks):
                entry = await reader.entry()
                check_size()
                check_entry(entry, index, head, last)
                derived = {"derived": entry.derived} if entry.derived else {}
                await self._append(world, entry.chunk, {"latents": entry.latents, **derived})
                last = entry.chunk
            await reader.end()
            return await self._publish(world, request_id)
        finally:
            with suppress(JournalError):  # a sweep finds it
                await asyncio.shield(self._drop_if_unpublished(world))

    @threaded
    def _begin(self, tenant: str, head: Head) -> str:
        with self.database.write() as connection:
            return rows.insert_world(
                self.database, connection, tenant, head.start, head.inputs, head.labels, importing=True
            )

    @threaded
    def _append(self, world: str, chunk: Chunk | None, values: Mapping[str, object]) -> None:
        index = START if chunk is None else chunk.index
        with ExitStack() as stack:
            blobs = {name: stack.enter_context(sharing.stored(self.blobs, value)) for name, value in values.items()}
            with self.database.write() as connection:
                row = self._unpublished(connection, world)
                size = sharing.add_record(connection, world, index, chunk, blobs)
                rows.change(
                    self.database, connection, world, chunks=index + 1, size=row.size + size, update_time=row.now
                )
                sharing.charge(self.database, connection, row.tenant, size)

    @threaded
    def _publish(self, world: str, request_id: str) -> World:
        with self.database.write() as connection:
            tenant = self._unpublished(connection, world).tenant
            sharing.charge(self.database, connection, tenant)
            return rows.made_by(self.database, connection, tenant, request_id) or rows.to_world(
                rows.change(self.database, connection, world, importing=False, request=rows.request_key(request_id))
            )

    @threaded
    def _drop_if_unpublished(self, world: str) -> None:
        with self.database.write() as connection:
            sharing.drop_world(self.database, connection, self._unpublished(connection, world))
        sharing.empty_trash(self.database, self.blobs)

    def _unpublished(self, connection: sa.Connection, world: str) -> rows.Row:
        query = rows.select_worlds(self.database).where(worlds.c.id == world, worlds.c.importing)
        if (row := connection.execute(query.with_for_update()).first()) is None:
            raise Conflict("the import stalled for too long and was dropped; start it again")
        return row


def _pieces(data: bytes) -> Iterator[bytes]:
    return (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))
