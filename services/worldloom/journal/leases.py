"""Leases, which say which router may write to a world.

Safety comes from the epoch, which every write checks, and not from time. Expiry only lets others take the world or its
slots without stealing, so a lease that nobody wanted during an outage can still be renewed.
"""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from worldloom.journal import rows
from worldloom.journal.database import NOW
from worldloom.journal.errors import Conflict
from worldloom.journal.schema import queue, reservations, worlds
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Lease, World


class Leases(Section):
    """The journal's section for leases. It owns the holder, the epoch and the expiry in each world's row."""

    @threaded
    def acquire(self, world: str, holder: str, ttl: float, steal: bool = False) -> tuple[Lease, World]:
        """Take the world's lease, which fences every earlier one, even the same holder's.

        The world keeps its slots and its place in the queue.
        """
        with self.database.write() as connection:
            row = rows.find(connection, world, None, lock=True)
            if not steal and row.holder not in (None, holder) and row.lease_end > row.now:
                raise Conflict(f"session {world} is being played through another router")
            row = rows.change(
                connection, world, holder=holder, epoch=row.epoch + 1, lease_end=NOW + ttl, revisable=False
            )
            return Lease(world, row.epoch), rows.to_world(row)

    @threaded
    def renew(self, leases: Collection[Lease], ttl: float) -> dict[str, World]:
        """Extend the leases, and return the worlds that are still held, by id.

        The others were taken over or deleted.
        """
        if not leases:
            return {}
        statement = worlds.update().values(lease_end=NOW + ttl)
        statement = statement.where(
            worlds.c.id.in_([lease.world for lease in leases]),  # SQLite uses no index for the pairs alone
            sa.tuple_(worlds.c.id, worlds.c.epoch).in_([(lease.world, lease.epoch) for lease in leases]),
            worlds.c.holder.is_not(None),
        )
        with self.database.write() as connection:
            found = connection.execute(statement.returning(worlds, NOW.label("now"))).all()
        return {world.id: world for world in rows.intact_worlds(found)}

    @threaded
    def release(self, lease: Lease) -> None:
        """End the lease, and free the world's slots and its place in the queue. A lost lease changes nothing."""
        held = sa.select(worlds.c.id).where(rows.held(lease.world, lease.epoch))
        with self.database.write() as connection:
            end_leases(connection, connection.scalars(held.with_for_update()).all())


def end_leases(connection: sa.Connection, locked: Sequence[str]) -> None:
    """End the leases of worlds whose rows are locked, and free their slots and places in the queue."""
    if locked:
        ended = worlds.update().values(holder=None, lease_end=0.0, revisable=False)
        connection.execute(ended.where(worlds.c.id.in_(locked)))
        connection.execute(reservations.delete().where(reservations.c.world.in_(locked)))
        connection.execute(queue.delete().where(queue.c.world.in_(locked)))
