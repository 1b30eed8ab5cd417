"""Creating, finding, forking, rewinding and deleting worlds. A `tenant` of None stands for any."""

import dataclasses
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import sqlalchemy as sa

from worldloom.journal import events, paging, ranges, rows, sharing
from worldloom.journal.database import NOW
from worldloom.journal.errors import NotFound
from worldloom.journal.schema import worlds
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Inputs, Lease, Page, Request, Start, World
from worldloom.world.story import StoredEntry

_EDITED = rows.SELECT_WORLDS.where(worlds.c.id == sa.bindparam("world"), worlds.c.edits > sa.bindparam("edits"))


class Worlds(Section):
    """The journal's section for whole worlds: it creates, lists, forks, rewinds and deletes them."""

    @threaded
    def create(
        self,
        tenant: str,
        start: Start,
        image: bytes,
        labels: Mapping[str, str] | None = None,
        request: Request | None = None,
        quota: int | None = None,
    ) -> World:
        """Store a new world. A repeat of the tenant's request returns the first one, for as long as that exists."""
        with sharing.stored(self.blobs, image) as blob, self.database.write() as connection:
            sharing.charge(connection, tenant)
            first = rows.made_by(connection, tenant, request)
            if first is None:
                world, inputs, asked = rows.new_id(), _first_inputs(start), rows.request_values(request)
                rows.insert_world(connection, world, tenant, start, inputs, labels or {}, **asked)
                row = rows.find(connection, world, None)
                sharing.add_record(connection, row, None, {"image": blob}, quota)
                return events.tell_created(connection, rows.find(connection, world, None))
        sharing.discard(self.blobs, blob.key)
        return first

    @threaded
    def get(self, world: str, tenant: str | None = None, importing: bool = False) -> World:
        with self.database.read() as connection:
            return rows.to_world(rows.find(connection, world, tenant, importing=importing))

    @threaded
    def edited_since(self, world: str, edits: int) -> World | None:
        """The world, if it has had more than these edits. Asking costs little while it has not."""
        with self.database.read() as connection:
            row = connection.execute(_EDITED, {"world": world, "edits": edits}).first()
        return rows.to_world(row) if row else None

    async def refresh(self, world: World) -> World:
        """The world as it is now. Raises Rewound if its chunks are no longer the ones that it had."""
        latest = await self.get(world.id, importing=world.importing)
        latest.check_timeline(world.timeline)
        return latest

    @asynccontextmanager
    async def reading(self, world: World, shown: int = 0) -> AsyncIterator[None]:
        """What the block reads is all of this timeline of the world, or else it raises Rewound.

        It raises Flagged if moderation has flagged one of the first `shown` chunks.
        """
        try:
            yield
        except NotFound:
            await self.refresh(world)
            raise
        (await self.refresh(world)).check_unflagged(shown)

    async def finalise(self, world: World) -> World:
        """Make sure that none of these chunks changes any more, so that they can be read. This needs no lease."""
        if world.revisable:
            await self._finalise(world)
        return dataclasses.replace(world, revisable=False)

    @threaded
    def made_by(self, tenant: str | None, request: Request | None) -> World | None:
        """What an earlier create, fork or import made. Refuses an id that was used for another request."""
        with self.database.read() as connection:
            return rows.made_by(connection, tenant, request)

    @threaded
    def has_used(self, tenant: str, request_id: str) -> bool:
        return bool(self.database.scalar(sa.select(worlds.c.id).where(rows.requested(tenant, request_id))))

    @threaded
    def list(
        self,
        tenant: str | None,
        page_size: int = 0,
        page_token: str = "",
        labels: Mapping[str, str] | None = None,
        last_played: bool = False,
    ) -> Page[World]:
        """One page of the worlds that have all of these labels. The last created or played comes first."""
        size, listing = paging.clamp(page_size), ("worlds", tenant, last_played, *sorted((labels or {}).items()))
        order = (worlds.c.play_time, worlds.c.number) if last_played else (worlds.c.number,)
        query = rows.SELECT_WORLDS.where(~worlds.c.importing, *rows.labelled(labels or {}))
        if tenant is not None:
            query = query.where(worlds.c.tenant == tenant)
        if page_token:
            query = query.where(sa.tuple_(*order) < paging.read_token(page_token, listing, tuple[int | float, ...]))
        with self.database.read() as connection:
            found = connection.execute(query.order_by(*(column.desc() for column in order)).limit(size + 1)).all()
        if len(found) <= size:
            return Page(rows.intact_worlds(found))
        last = [getattr(found[size - 1], column.name) for column in order]
        return Page(rows.intact_worlds(found[:size]), paging.write_token(last, listing))

    @threaded
    def fork(
        self,
        world: str,
        chunks: int | None = None,
        labels: Mapping[str, str] | None = None,
        request: Request | None = None,
        timeline: int | None = None,
        **changes: Any,
    ) -> World:
        """A new world with this one's first `chunks`, by default all. `changes` are fields of its Start, or None."""
        with self.database.write() as connection:
            parent = rows.to_world(rows.find(connection, world, None, lock=True))
            sharing.charge(connection, parent.tenant)
            if first := rows.made_by(connection, parent.tenant, request):
                return first
            parent.check_timeline(timeline)
            child, chunks = rows.new_id(), parent.chunks if chunks is None else chunks
            parent.check_unflagged(chunks)
            changed = {name: new for name, new in changes.items() if new is not None}
            start = dataclasses.replace(parent.start, parent_title=parent.start.title, **changed)
            inputs, labels = _inputs_after(connection, parent, chunks), parent.labels if labels is None else labels
            origin = {"chunks": chunks, "parent": world, "parent_chunks": chunks, **rows.request_values(request)}
            rows.insert_world(connection, child, parent.tenant, start, inputs, labels, **origin)
            ranges.share(connection, world, child, chunks)
            if parent.revisable and chunks == parent.chunks:  # Two worlds now share that chunk.
                rows.set_values(connection, world, revisable=False)
            size = ranges.world_size(connection, child)
            return events.tell_created(connection, rows.change(connection, child, size=size))

    @threaded
    def rewind(self, lease: Lease, chunks: int) -> World:
        """Keep the first `chunks`, and go on with the inputs that were in force in the last of them."""
        with self.database.write() as connection:
            row = rows.fence(connection, lease)
            inputs = rows.seal_inputs(row.id, _inputs_after(connection, rows.to_world(row), chunks))
            sharing.drop_chunks(connection, row, first=chunks)
            rewound = {"chunks": chunks, "inputs": inputs, "size": ranges.world_size(connection, row.id)}
            flagged = None if row.flagged_chunk is None or row.flagged_chunk >= chunks else row.flagged_chunk
            rewound |= {"flagged_chunk": flagged, "state": "parked", "player": ""}
            row = rows.change(connection, row.id, timeline=row.timeline + 1, update_time=NOW, **rewound)
            events.tell_changes(connection, row, "REWOUND")
            events.tell(connection, row, events.Occurrence("rewound", chunk=chunks))
        return rows.to_world(row)

    @threaded
    def delete(self, world: str, tenant: str | None = None) -> None:
        """Delete a world, even a damaged one, and fence its holder."""
        with self.database.write() as connection:
            row = rows.find(connection, world, tenant, lock=True)
            sharing.drop_world(connection, row)

    @threaded
    def set_state(self, lease: Lease, state: str, detail: str = "", player: str = "") -> None:
        """Record what the holder is doing, and a name for the stream that plays, if there is one."""
        with self.database.write() as connection:
            rows.fence(connection, lease)
            values = {"state": state, "detail": detail.replace("\0", ""), "player": player}
            row = rows.change(connection, lease.world, update_time=NOW, **values)
            events.tell_changes(connection, row, "REPLACED" if player else "CLOSED")

    @threaded
    def save_inputs(
        self, lease: Lease, inputs: Inputs, edits: int = 0, entries: Sequence[StoredEntry] = (), save: str = ""
    ) -> bool:
        """Store the inputs for the next chunk, and tell of their new entries. A router does so before it acknowledges.

        If the world has had more than these `edits`, the inputs are out of date: nothing is stored, and this is false.
        `save` names the write, so that a repeat of one that went through is true and changes nothing.
        """
        with self.database.write() as connection:
            row = rows.fence(connection, lease)
            if (repeat := bool(save) and row.last_save == save) or row.edits != edits:
                return repeat
            rows.change(connection, row.id, update_time=NOW, inputs=rows.seal_inputs(row.id, inputs), last_save=save)
            events.tell_story(connection, row, entries)
        return True

    @threaded
    def _finalise(self, world: World) -> None:
        same = rows.named(world.id) & (worlds.c.chunks == world.chunks) & (worlds.c.timeline == world.timeline)
        with self.database.write() as connection:
            connection.execute(worlds.update().where(same).values(revisable=False))


def _inputs_after(connection: sa.Connection, world: World, chunks: int) -> Inputs:
    if not 0 <= chunks <= world.chunks:
        raise NotFound(f"session {world.id} has {world.chunks} chunks, so {chunks} cannot be kept")
    if chunks == 0:
        return _first_inputs(world.start)
    (last,) = sharing.read_chunks(connection, world.id, [chunks - 1])
    return Inputs(last.prompt, last.perspective, last.last_input_id, last.description)


def _first_inputs(start: Start) -> Inputs:
    return Inputs(start.prompt, start.perspective, description=start.description)
