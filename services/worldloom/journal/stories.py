"""Listing a world's story. It is read from the chunks, so forks, rewinds and world files need do nothing for it."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from worldloom.journal import paging, ranges, sharing
from worldloom.journal.schema import positions, records
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Page, World
from worldloom.world.story import StoredEntry, Story

BATCH = 50  # chunks


class ListedEntry(NamedTuple):
    """An entry, and where it stands."""

    rank: tuple[int, int, int]  # orders the entries, and stays the same when a waiting one is taken by a chunk
    chunk: int
    entry: StoredEntry


class Stories(Section):
    """The journal's section for the story so far."""

    @threaded
    def list(
        self, world: World, page_size: int = 0, page_token: str = "", newest_first: bool = False
    ) -> Page[ListedEntry]:
        size, listing = paging.clamp(page_size), ("story", world.id, world.timeline, newest_first)
        chunks, rank = range(world.chunks), None
        if page_token:
            rank, chunk = paging.read_token(page_token, listing, tuple[tuple[int, int, int], int])
            # An entry that was waiting is in the chunk that was next then, or in the one after if that had begun.
            chunks = chunks[: chunk + 2] if newest_first else chunks[chunk:]
        with self.database.read() as connection:
            last = sharing.read_chunks(connection, world.id, [world.chunks - 1])[0].story if world.chunks else Story()
            waiting = _ranked(
                world.chunks, (each for turn in last.untaken(world.inputs.turns) for each in turn.entries)
            )
            stored = _stored(connection, world.id, chunks, newest_first)
            every = itertools.chain(waiting[::-1], stored) if newest_first else itertools.chain(stored, waiting)
            unseen = (
                told for told in every if rank is None or (told.rank < rank if newest_first else told.rank > rank)
            )
            found = [*itertools.islice(unseen, size + 1)]
        return Page(found[:size], paging.write_token(found[size - 1][:2], listing) if len(found) > size else "")


def _stored(connection: sa.Connection, world: str, chunks: range, newest_first: bool) -> Iterator[ListedEntry]:
    query = sa.select(positions.c.chunk).select_from(sharing.RECORDS).where(records.c.has_entries | records.c.has_facts)
    query = query.order_by(positions.c.chunk.desc() if newest_first else positions.c.chunk).limit(BATCH)
    while indices := connection.scalars(query.where(ranges.between(world, chunks.start, chunks.stop))).all():
        for chunk in sharing.read_chunks(connection, world, indices):
            yield from _ranked(chunk.index, chunk.story.entries)[:: -1 if newest_first else 1]
        chunks = range(chunks.start, indices[-1]) if newest_first else range(indices[-1] + 1, chunks.stop)


def _ranked(chunk: int, entries: Iterable[StoredEntry]) -> list[ListedEntry]:
    """The entries of formats 1 and 2 have no turn, and so are ranked by their chunks."""
    return [
        ListedEntry((turn, 0 if turn else chunk, place), chunk, entry)
        for turn, group in itertools.groupby(entries, lambda entry: entry.turn)
        for place, entry in enumerate(group)
    ]
