"""Adding and dropping the records that worlds share, and the count of their bytes.

Only one tenant's worlds share a record. So whoever holds that tenant's row sees a record's links stand still.
"""

import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from worldloom.journal import rows
from worldloom.journal.blobs import Blobs
from worldloom.journal.database import Database
from worldloom.journal.envelope import seal, seal_document, unseal
from worldloom.journal.errors import Corrupt, JournalError, NotFound, Unavailable
from worldloom.journal.schema import links, parts, records, tenants, trash, worlds
from worldloom.journal.types import Chunk

log = logging.getLogger(__name__)
BATCH = 1000


@dataclass(frozen=True)
class Blob:
    key: str
    size: int


@contextmanager
def stored(blobs: Blobs, value: object, durable: bool = True) -> Iterator[Blob]:
    """Write a blob for the transaction in the block to name, and take it back if that certainly failed."""
    key = secrets.token_hex(16)
    data = seal(value, key)
    blobs.put(key, data, durable)
    try:
        yield Blob(key, len(data))
    except Unavailable:
        raise  # it may have been committed; if not, a sweep finds the blob
    except JournalError:
        discard(blobs, key)
        raise


def discard(blobs: Blobs, key: str) -> None:
    with suppress(JournalError):  # a sweep finds it
        blobs.delete([key])


def charge(database: Database, connection: sa.Connection, tenant: str, size: int = 0) -> None:
    """Also locks the tenant's row."""
    connection.execute(database.adding(tenants, "size"), {"name": tenant, "size": size})


def add_record(
    connection: sa.Connection, world: str, index: int, chunk: Chunk | None, blobs: Mapping[str, Blob]
) -> int:
    """Returns its size, for the caller to charge."""
    record = rows.new_id()
    body = b"" if chunk is None else seal_document(chunk, record)
    connection.execute(
        records.insert(), {"id": record, "body": body, "has_facts": bool(chunk and chunk.story.new_facts)}
    )
    connection.execute(
        parts.insert(),
        [{"record": record, "name": name, "key": blob.key, "size": blob.size} for name, blob in blobs.items()],
    )
    connection.execute(links.insert(), {"world": world, "chunk": index, "record": record})
    return len(body) + sum(blob.size for blob in blobs.values())


def read_chunks(connection: sa.Connection, world: str, indices: Sequence[int]) -> list[Chunk]:
    found = {}
    for first in range(0, len(indices), BATCH):
        query = sa.select(links.c.chunk, records.c.id, records.c.body).join_from(links, records)
        wanted = links.c.chunk.in_(indices[first : first + BATCH]) & (links.c.chunk >= 0)
        for index, record, body in connection.execute(query.where(links.c.world == world, wanted)):
            try:
                found[index] = unseal(body, record, Chunk)
            except Corrupt as error:
                raise damaged(world, index, error) from error
    for index in indices:
        if index not in found:
            raise NotFound(f"session {world} has no chunk {index}")
    return [found[index] for index in indices]


def damaged(world: str, index: int, cause: object) -> Corrupt:
    if index < 0:
        return Corrupt(f"the start image of session {world} is damaged: {cause}")
    return Corrupt(f"chunk {index} of session {world} is damaged ({cause}); rewind or fork to before it", index)


def size_of(connection: sa.Connection, which: sa.Select[tuple[str]] | Sequence[str]) -> int:
    bodies = sa.select(sa.func.sum(sa.func.length(records.c.body))).where(records.c.id.in_(which))
    blobs = sa.select(sa.func.sum(parts.c.size)).where(parts.c.record.in_(which))
    return int(connection.scalar(bodies) or 0) + int(connection.scalar(blobs) or 0)


def world_size(connection: sa.Connection, world: str) -> int:
    return size_of(connection, sa.select(links.c.record).where(links.c.world == world))


def drop_links(database: Database, connection: sa.Connection, world: rows.Row, first: int) -> None:
    """Unlink the chunks from `first` on. The blobs of records that no other world has go to the trash."""
    charge(database, connection, world.tenant)
    statement = links.delete().where(links.c.world == world.id, links.c.chunk >= first).returning(links.c.record)
    unlinked = connection.scalars(statement).all()
    for start in range(0, len(unlinked), BATCH):
        batch = unlinked[start : start + BATCH]
        shared = set(connection.scalars(sa.select(links.c.record).where(links.c.record.in_(batch)).distinct()))
        if unused := [record for record in batch if record not in shared]:
            charge(database, connection, world.tenant, -size_of(connection, unused))
            keys = sa.select(parts.c.key).where(parts.c.record.in_(unused))
            connection.execute(trash.insert().from_select(["key"], keys))
            connection.execute(records.delete().where(records.c.id.in_(unused)))


def drop_world(database: Database, connection: sa.Connection, world: rows.Row) -> None:
    drop_links(database, connection, world, first=-1)
    connection.execute(worlds.delete().where(worlds.c.id == world.id))


def empty_trash(database: Database, blobs: Blobs) -> None:
    """What cannot be deleted now stays in the trash for the next call."""
    try:
        while True:
            with database.read() as connection:
                keys = connection.scalars(sa.select(trash.c.key).limit(BATCH)).all()
            if not keys:
                return
            blobs.delete(keys)
            with database.write() as connection:
                connection.execute(trash.delete().where(trash.c.key.in_(keys)))
    except JournalError as error:
        log.warning("deleted records stay in the store for now: %s", error)
