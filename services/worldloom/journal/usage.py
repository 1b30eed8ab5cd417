"""What was generated, for billing. It is counted in the transaction that commits a chunk, and so exactly once."""

import sqlalchemy as sa

from worldloom.journal import paging, rows
from worldloom.journal.database import adding
from worldloom.journal.schema import usage
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Page, Usage

HOUR = 3600


def count(connection: sa.Connection, world: rows.Row, chunk: int) -> float:
    """Add the chunk to this hour's usage of its world, and return the chunk's length in seconds."""
    settings = rows.read_start(world).settings
    frames = settings.first_frame(chunk + 1) - settings.first_frame(chunk)
    record = {"hour": int(world.now // HOUR) * HOUR, "world": world.id, "tenant": world.tenant, "labels": world.labels}
    record |= {"chunks": 1, "frames": frames, "fps": settings.fps}
    connection.execute(adding(connection.dialect.name, usage, "chunks", "frames"), record)
    return frames / settings.fps


class UsageRecords(Section):
    """The journal's section for reading usage, which has one record for each world and hour."""

    @threaded
    def list(
        self,
        tenant: str | None,
        start_time: float | None = None,
        end_time: float | None = None,
        page_size: int = 0,
        page_token: str = "",
    ) -> Page[Usage]:
        """List the hours that begin at or after `start_time` and before `end_time`, oldest first."""
        size, listing = paging.clamp(page_size), ("usage", tenant, start_time, end_time)
        query = sa.select(usage).order_by(usage.c.hour, usage.c.world).limit(size + 1)
        if tenant is not None:
            query = query.where(usage.c.tenant == tenant)
        if start_time is not None:
            query = query.where(usage.c.hour >= start_time)
        if end_time is not None:
            query = query.where(usage.c.hour < end_time)
        if page_token:
            last = paging.read_token(page_token, listing, tuple[int, str])
            query = query.where(sa.tuple_(usage.c.hour, usage.c.world) > last)
        with self.database.read() as connection:
            found = connection.execute(query).all()
        token = paging.write_token((found[size - 1].hour, found[size - 1].world), listing) if len(found) > size else ""
        return Page([_to_usage(row) for row in found[:size]], token)


def _to_usage(row: rows.Row) -> Usage:
    labels = rows.read_labels(row.world, row.labels)
    return Usage(row.tenant, row.world, labels, row.hour, row.hour + HOUR, row.chunks, row.frames, row.frames / row.fps)
