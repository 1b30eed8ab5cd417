"""Changes to a world that need no lease, so that any router can make them while another plays it.

Each raises the world's count of edits. Its holder watches that count, and can store no inputs until it has caught up.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from worldloom.journal import events, receipts, rows, sharing, usage
from worldloom.journal.database import NOW
from worldloom.journal.events import Occurrence, Verdict
from worldloom.journal.leases import end_leases
from worldloom.journal.schema import labels as label_index
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Chunk, Inputs, Request, World
from worldloom.world.story import StoredEntry

# From a world and its last chunk to its new inputs, and the entries that tell of the change.
Amendment = Callable[[World, Chunk | None], tuple[Inputs, Sequence[StoredEntry]]]


class Edits(Section):
    """The journal's section for a backend's changes. A repeat of a `request` changes nothing."""

    @threaded
    def set_paused(self, world: str, paused: bool) -> World:
        with self.database.write() as connection:
            row = _edit(connection, rows.find(connection, world, None, lock=True), paused=paused)
            events.tell_changes(connection, row)
            return rows.to_world(row)

    @threaded
    def receipt(self, tenant: str, request: Request | None) -> receipts.Outcome | None:
        with self.database.read() as connection:
            return receipts.find(connection, tenant, request)

    @threaded
    def amend(self, world: str, amendment: Amendment, request: Request | None = None) -> tuple[World, int]:
        """Change the inputs for the next chunk. Also return the number of the turn that this added, or 0."""
        with self.database.write() as connection:
            row, first = _lock(connection, world, request)
            if first is not None:
                return rows.to_world(row), first[0]
            latest = rows.to_world(row)
            last = sharing.read_chunks(connection, row.id, [row.chunks - 1])[0] if row.chunks else None
            inputs, entries = amendment(latest, last)
            row = _edit(connection, row, inputs=rows.seal_inputs(row.id, inputs))
            events.tell_story(connection, row, entries)
            receipts.keep(connection, row.tenant, request, (turn := max((each.turn for each in entries), default=0),))
            return rows.to_world(row), turn

    @threaded
    def update(
        self, world: str, labels: Mapping[str, str] | None, request: Request | None = None, **changes: Any
    ) -> World:
        """Replace the labels unless they are None, and change these fields of the world's Start."""
        with self.database.write() as connection:
            row, first = _lock(connection, world, request)
            if first is not None:
                return rows.to_world(row)
            values: dict[str, Any] = {
                "start": rows.seal_start(world, dataclasses.replace(rows.read_start(row), **changes))
            }
            if "max_seconds" in changes and row.state == "finished":
                values["state"] = ""
            if labels is not None:
                values["labels"] = rows.seal_labels(world, labels)
                connection.execute(label_index.delete().where(label_index.c.world == world))
                rows.index_labels(connection, world, labels)
                usage.relabel(connection, world, labels, usage.hour_of(row))  # Earlier hours are final.
            row = _edit(connection, row, **values)
            events.tell(connection, row, Occurrence("updated"))
            events.tell_changes(connection, row)
            receipts.keep(connection, row.tenant, request)
            return rows.to_world(row)

    @threaded
    def eject(self, world: str, request: Request | None = None) -> World:
        """Count an ejection and end the lease, so that nothing more of the player's can be stored."""
        with self.database.write() as connection:
            row, first = _lock(connection, world, request)
            if first is None:
                _edit(connection, row, ejections=row.ejections + 1, epoch=row.epoch + 1)
                end_leases(connection, [world], "EJECTED")
                receipts.keep(connection, row.tenant, request)
            return rows.to_world(rows.find(connection, world, None))

    @threaded
    def flag(self, world: str, timeline: int, chunk: int, verdict: Verdict) -> None:
        """Record that moderation has flagged a frame of this chunk, and stop the world unless it was rewound."""
        with self.database.write() as connection:
            row = rows.find(connection, world, None, lock=True)
            events.tell(connection, row, Occurrence("moderation", chunk=chunk, verdict=verdict))
            if row.timeline == timeline and (row.flagged_chunk is None or row.flagged_chunk > chunk):
                _edit(connection, row, flagged_chunk=chunk, epoch=row.epoch + 1)
                end_leases(connection, [world], "MODERATED")


def _lock(connection: sa.Connection, world: str, request: Request | None) -> tuple[rows.Row, receipts.Outcome | None]:
    """Lock the world and its tenant. Also return the outcome of the first call, if this is a repeat."""
    row = rows.find(connection, world, None, lock=True)
    sharing.charge(connection, row.tenant)
    return row, receipts.find(connection, row.tenant, request)


def _edit(connection: sa.Connection, row: rows.Row, **values: Any) -> rows.Row:
    return rows.change(connection, row.id, edits=row.edits + 1, update_time=NOW, **values)
