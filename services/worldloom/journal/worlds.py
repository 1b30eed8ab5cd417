"""Creating, finding, forking, rewinding and deleting worlds. A `tenant` of None stands for any."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from worldloom.journal import paging, rows, sharing
from worldloom.journal.errors import NotFound
from worldloom.journal.schema import START, links, worlds
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Inputs, Lease, Page, Start, World


class Worlds(Section):
    @threaded
    def create(
        self, tenant: str, start: Start, image: bytes, labels: Mapping[str, str] | None = None, request_id: str = ""
    ) -> World:
        """A repeat of the tenant's request id returns the first world, for as long as that exists."""
        with sharing.stored(self.blobs, image) as blob, self.database.write() as connection:
            sharing.charge(self.database, connection, tenant)
            first = rows.made_by(self.database, connection, tenant, request_id)
            if first is None:
                inputs = _first_inputs(start)
                request = rows.request_key(request_id)
                world = rows.insert_world(
                    self.database, connection, tenant, start, inputs, labels or {}, request=request
                )
                size = sharing.add_record(connection, world, START, None, {"image": blob})
                sharing.charge(self.database, connection, tenant, size)
                return rows.to_world(rows.change(self.database, connection, world, size=size))
        sharing.discard(self.blobs, blob.key)
        return first

    @threaded
    def get(self, world: str, tenant: str | None = None) -> World:
        with self.database.read() as connection:
            return rows.to_world(rows.find(self.database, connection, world, tenant))

    @threaded
    def made_by(self, tenant: str, request_id: str) -> World | None:
        """What an earlier create, fork or import with this request id made."""
        with self.database.read() as connection:
            return rows.made_by(self.database, connection, tenant, request_id)

    @threaded
    def list(self, tenant: str | None, page_size: int = 0, page_token: str = "") -> Page[World]:
        """Newest first."""
        size, listing = paging.clamp(page_size), ("worlds", tenant)
        query = rows.select_worlds(self.database).where(~worlds.c.importing)
        if tenant is not None:
            query = query.where(worlds.c.tenant == tenant)
        if page_token:
            query = query.where(worlds.c.number < paging.read_token(page_token, listing, int))
        with self.database.read() as connection:
            found = connection.execute(query.order_by(worlds.c.number.desc()).limit(size + 1)).all()
        token = paging.write_token(found[size - 1].number, listing) if len(found) > size else ""
        return Page(rows.sound_worlds(found[:size]), token)

    @threaded
    def fork(
        self,
        world: str,
        chunks: int | None = None,
        labels: Mapping[str, str] | None = None,
        request_id: str = "",
        **changes: Any,
    ) -> World:
        """A new world with this one's first `chunks`, by default all. `changes` are fields of its Start, or None."""
        with self.database.write() as connection:
            parent = rows.to_world(rows.find(self.database, connection, world, None, lock=True))
            sharing.charge(self.database, connection, parent.tenant)
            if first := rows.made_by(self.database, connection, parent.tenant, request_id):
                return first
            chunks = parent.chunks if chunks is None else chunks
            child = rows.insert_world(
                self.database,
                connection,
                parent.tenant,
                dataclasses.replace(parent.start, **{name: new for name, new in changes.items() if new is not None}),
                _inputs_after(connection, parent, chunks),
                parent.labels if labels is None else labels,
                request=rows.request_key(request_id),
                chunks=chunks,
                parent=world,
                parent_chunks=chunks,
            )
            shared = sa.select(sa.literal(child), links.c.chunk, links.c.record)
            shared = shared.where(links.c.world == world, links.c.chunk < chunks)
            connection.execute(links.insert().from_select(["world", "chunk", "record"], shared))
            size = sharing.world_size(connection, child)
            return rows.to_world(rows.change(self.database, connection, child, size=size))

    @threaded
    def rewind(self, lease: Lease, chunks: int) -> World:
        """Keep the first `chunks`, and go on with the inputs that were in force in the last of them."""
        with self.database.write() as connection:
            row = rows.fence(self.database, connection, lease)
            inputs = _inputs_after(connection, rows.to_world(row), chunks)
            sharing.drop_links(self.database, connection, row, first=chunks)
            row = rows.change(
                self.database,
                connection,
                row.id,
                chunks=chunks,
                timeline=row.timeline + 1,
                inputs=rows.seal_inputs(row.id, inputs),
                size=sharing.world_size(connection, row.id),
                update_time=self.database.now,
            )
        sharing.empty_trash(self.database, self.blobs)
        return rows.to_world(row)

    @threaded
    def delete(self, world: str, tenant: str | None = None) -> None:
        """Fences the world's holder. Works on a damaged world too."""
        with self.database.write() as connection:
            row = rows.find(self.database, connection, world, tenant, lock=True)
            sharing.drop_world(self.database, connection, row)
        sharing.empty_trash(self.database, self.blobs)

    @threaded
    def set_paused(self, world: str, paused: bool) -> World:
        """A wish that any router may record. The holder learns of it when it renews its lease."""
        with self.database.write() as connection:
            rows.find(self.database, connection, world, None, lock=True)
            row = rows.change(self.database, connection, world, paused=paused, update_time=self.database.now)
            return rows.to_world(row)

    @threaded
    def set_state(self, lease: Lease, state: str, detail: str = "") -> None:
        self._write(lease, state=state, detail=detail.replace("\0", ""))

    @threaded
    def save_inputs(self, lease: Lease, inputs: Inputs) -> None:
        """Call this before acknowledging them."""
        self._write(lease, inputs=rows.seal_inputs(lease.world, inputs))

    def _write(self, lease: Lease, **values: object) -> None:
        with self.database.write() as connection:
            rows.fence(self.database, connection, lease)
            rows.change(self.database, connection, lease.world, update_time=self.database.now, **values)


def _inputs_after(connection: sa.Connection, world: World, chunks: int) -> Inputs:
    if not 0 <= chunks <= world.chunks:
        raise NotFound(f"session {world.id} has {world.chunks} chunks, so {chunks} cannot be kept")
    if chunks == 0:
        return _first_inputs(world.start)
    (last,) = sharing.read_chunks(connection, world.id, [chunks - 1])
    return Inputs(last.prompt, last.perspective, last.last_input_id, last.description)


def _first_inputs(start: Start) -> Inputs:
    return Inputs(start.prompt, start.perspective, description=start.description)
