"""A world's chunks. Every read is by index, so it costs the same at any age."""

import logging
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from typing import TypeVar

import sqlalchemy as sa

from worldloom.contract.messages import Tensor
from worldloom.journal import ranges, rows, sharing, usage
from worldloom.journal.envelope import seal_document, unseal
from worldloom.journal.errors import Conflict, Corrupt, NotFound
from worldloom.journal.schema import START, parts, positions, records, superseded, trash
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Chunk, Derived, Lease
from worldloom.world.story import StoryFact

log = logging.getLogger(__name__)
Value = TypeVar("Value")
FACT_BATCH = 100

_KEY = sa.select(parts.c.key).where(
    ranges.ONE_CHUNK, parts.c.record == positions.c.record, parts.c.name == sa.bindparam("name")
)
_BLOB_BYTES = sa.select(sa.func.sum(parts.c.size)).where(ranges.ONE_CHUNK, parts.c.record == positions.c.record)
# A chunk's record, with its part of some name if it has one.
_PART = (
    sa.select(positions.c.branch, positions.c.record, parts.c.key, parts.c.size)
    .outerjoin_from(positions, parts, (parts.c.record == positions.c.record) & (parts.c.name == sa.bindparam("name")))
    .where(ranges.ONE_CHUNK)
)
_BODY = sa.select(positions.c.branch, positions.c.record, sa.func.length(records.c.body))
_BODY = _BODY.where(ranges.ONE_CHUNK, records.c.id == positions.c.record)


class Records(Section):
    """The journal's section for chunks. It writes and reads each chunk's record and the blobs that go with it."""

    @threaded
    def commit(
        self, lease: Lease, chunk: Chunk, latents: Tensor, quota: int | None = None, revisable: bool = False
    ) -> None:
        """Append the next chunk and count its usage. A repeat of a commit that went through changes nothing.

        A `revisable` chunk may be revised until it is made final, another is committed or the lease ends.
        """
        try:
            with sharing.stored(self.blobs, latents) as blob, self.database.write() as connection:
                row = rows.fence(connection, lease)
                if chunk.index != row.chunks:
                    raise Conflict(f"the next chunk of session {row.id} is {row.chunks}, not {chunk.index}")
                seconds = usage.count(connection, row, chunk.index)
                blobs, generated = {"latents": blob}, row.generated_seconds + seconds
                sharing.add_record(
                    connection, row, chunk, blobs, quota, generated_seconds=generated, revisable=revisable
                )
        except Conflict:
            if not self._is_committed(lease.world, chunk, latents):
                raise

    @threaded
    def revise(self, lease: Lease, chunk: Chunk, latents: Tensor | None, final: bool) -> bool:
        """Replace the last chunk's record, and its latents if they are given. False if it is already final.

        A repeat of a revision that went through is true. A revision counts as no usage, and no quota refuses it.
        """
        try:
            storing = sharing.stored(self.blobs, latents) if latents else nullcontext()
            with storing as blob, self.database.write() as connection:
                row = rows.fence(connection, lease)
                if not (row.revisable and chunk.index == row.chunks - 1):
                    raise Conflict(f"chunk {chunk.index} of session {row.id} is final")
                sharing.charge(connection, row.tenant)
                growth = _replace_body(connection, row.id, chunk)
                growth += _replace_part(connection, row.id, chunk.index, "latents", blob) if blob else 0
                _grow(connection, row, growth, revisable=not final)
        except Conflict:
            return self._is_committed(lease.world, chunk, latents)
        return True

    @threaded
    def derive(self, lease: Lease, index: int, derived: Derived) -> None:
        """Store a chunk's derived part, in place of any earlier one."""
        with sharing.stored(self.blobs, derived, durable=False) as blob, self.database.write() as connection:
            row = rows.fence(connection, lease)
            if not 0 <= index < row.chunks:
                raise NotFound(f"session {row.id} has no chunk {index}")
            sharing.charge(connection, row.tenant)  # This takes the tenant's lock, which the ranges need.
            _grow(connection, row, _replace_part(connection, row.id, index, "derived", blob))

    @threaded
    def chunks(self, world: str, indices: Iterable[int]) -> list[Chunk]:
        with self.database.read() as connection:
            return sharing.read_chunks(connection, world, list(indices))

    async def last_of(self, world: str, count: int) -> Chunk | None:
        """The last of a world's first so many chunks, or None if that is none."""
        return (await self.chunks(world, [count - 1]))[0] if count else None

    @threaded
    def facts(self, world: str, chunks: range, most: int | None = None) -> list[tuple[int, StoryFact]]:
        """Return the story's facts in these chunks, oldest first, each with its chunk's index.

        With `most`, only the latest chunks are read, as many as have no more than that many facts together.
        """
        query = sa.select(positions.c.chunk).select_from(sharing.RECORDS)
        query = query.where(ranges.between(world, chunks.start, chunks.stop), records.c.has_facts)
        with self.database.read() as connection:
            indices = connection.scalars(query.order_by(positions.c.chunk.desc()).limit(most)).all()
            found: list[tuple[int, StoryFact]] = []
            for first in range(0, len(indices), FACT_BATCH):
                for chunk in sharing.read_chunks(connection, world, indices[first : first + FACT_BATCH]):
                    if most and found and len(found) + len(chunk.story.new_facts) > most:
                        return found[::-1]
                    found += [(chunk.index, fact) for fact in reversed(chunk.story.new_facts)]
        return found[::-1]

    @threaded
    def image(self, world: str) -> bytes:
        return self._read(world, START, "image", bytes)

    @threaded
    def latents(self, world: str, index: int) -> Tensor:
        return self._read(world, index, "latents", Tensor)

    @threaded
    def derived(self, world: str, index: int) -> Derived | None:
        """Return a chunk's derived part, or None if it is missing or damaged.

        Then compute it again, and call `derive`.
        """
        try:
            return self._read(world, index, "derived", Derived)
        except NotFound:
            return None
        except Corrupt:
            log.warning("the derived part of chunk %d of session %s is damaged", index, world)
            return None

    @threaded
    def size(self, world: str, index: int) -> int:
        """Return the bytes of a chunk's blobs, or of the start image if `index` is START."""
        return int(self.database.scalar(_BLOB_BYTES, ranges.at(world, index)) or 0)

    def _is_committed(self, world: str, chunk: Chunk, latents: Tensor | None) -> bool:
        with suppress(NotFound):
            with self.database.read() as connection:
                (stored,) = sharing.read_chunks(connection, world, [chunk.index])
            return stored == chunk and (not latents or self._read(world, chunk.index, "latents", Tensor) == latents)
        return False

    def _read(self, world: str, index: int, name: str, kind: type[Value]) -> Value:
        key = self._key(world, index, name)
        while (data := self.blobs.get(key)) is None:
            # It is only lost if it was not deleted or replaced since we looked up its key.
            key, earlier = self._key(world, index, name), key
            if key == earlier:
                raise sharing.damaged(world, index, f"blob {key} is missing")
        try:
            return unseal(data, key, kind)
        except Corrupt as error:
            raise sharing.damaged(world, index, f"blob {error}") from error

    def _key(self, world: str, index: int, name: str) -> str:
        if (key := self.database.scalar(_KEY, {**ranges.at(world, index), "name": name})) is None:
            raise rows.missing(world) if name == "image" else NotFound(f"session {world} has no chunk {index}")
        return key


def _replace_part(connection: sa.Connection, world: str, index: int, name: str, blob: sharing.Blob) -> int:
    """Put the blob in place of any earlier part of this name, and return the bytes that the record gains."""
    branch, record, earlier, earlier_size = connection.execute(_PART, {**ranges.at(world, index), "name": name}).one()
    if earlier:
        connection.execute(parts.delete().where(parts.c.key == earlier))
        if name == "derived":  # It can be computed again, so no backup needs it.
            connection.execute(trash.insert(), {"key": earlier})
        else:
            connection.execute(superseded.insert(), {"key": earlier, "record": record})
    sharing.add_parts(connection, record, {name: blob})
    ranges.resize(connection, branch, index, growth := blob.size - (earlier_size or 0))
    return growth


def _replace_body(connection: sa.Connection, world: str, chunk: Chunk) -> int:
    branch, record, earlier_size = connection.execute(_BODY, ranges.at(world, chunk.index)).one()
    body = seal_document(chunk, record)
    connection.execute(records.update().where(records.c.id == record), {"body": body})
    ranges.resize(connection, branch, chunk.index, growth := len(body) - earlier_size)
    return growth


def _grow(connection: sa.Connection, world: rows.Row, growth: int, **values: float) -> None:
    """Add to the bytes of a world and of its tenant. `values` are set in the world's row too."""
    sharing.charge(connection, world.tenant, growth)
    rows.set_values(connection, world.id, size=world.size + growth, **values)
