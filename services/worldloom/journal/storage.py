"""How much is stored, and removing what is too old, too much or left over."""

import itertools
import logging

import sqlalchemy as sa

from worldloom.journal import rows, sharing
from worldloom.journal.schema import parts, tenants, worlds
from worldloom.journal.section import Section, threaded

log = logging.getLogger(__name__)
# Far longer than any write takes between storing a blob and naming it, or any import pauses.
GRACE_SECONDS = 3600.0


class Storage(Section):
    @threaded
    def tenant_bytes(self, tenant: str) -> int:
        """A record that several worlds share counts once."""
        with self.database.read() as connection:
            return connection.scalar(sa.select(tenants.c.size).where(tenants.c.name == tenant)) or 0

    @threaded
    def retain(self, max_age: float | None = None, max_bytes: int | None = None) -> list[str]:
        """Delete the worlds that have gone unwritten the longest, until both limits hold. Leased worlds stay."""
        unused = (worlds.c.lease_end <= self.database.now) & ~worlds.c.importing
        deleted = []
        if max_age is not None:
            deleted += self._delete_while(unused & (worlds.c.update_time < self.database.now - max_age))
        if max_bytes is not None:
            total = sa.select(sa.func.sum(tenants.c.size)).scalar_subquery()
            deleted += self._delete_while(unused & (total > sa.literal(max_bytes, sa.BigInteger)))
        sharing.empty_trash(self.database, self.blobs)
        return deleted

    @threaded
    def sweep(self, grace: float = GRACE_SECONDS) -> int:
        """Delete what crashes left behind: unfinished imports, and blobs that no record names. Counts the latter."""
        self._delete_while(worlds.c.importing & (worlds.c.update_time < self.database.now - grace))
        sharing.empty_trash(self.database, self.blobs)
        with self.database.read() as connection:
            before = connection.execute(sa.select(self.database.now)).scalar_one() - grace
        old = (key for key, written in self.blobs.scan() if written < before)
        swept = 0
        while keys := set(itertools.islice(old, sharing.BATCH)):
            with self.database.read() as connection:
                orphans = keys - set(connection.scalars(sa.select(parts.c.key).where(parts.c.key.in_(keys))))
            if orphans:
                self.blobs.delete(sorted(orphans))
                swept += len(orphans)
        return swept

    def _delete_while(self, condition: sa.ColumnElement[bool]) -> list[str]:
        oldest = rows.select_worlds(self.database).where(condition).order_by(worlds.c.update_time, worlds.c.number)
        deleted: list[str] = []
        while True:
            with self.database.write() as connection:
                self.database.exclude_others(connection)  # or two routers would each free the same excess
                row = connection.execute(oldest.limit(1).with_for_update(of=worlds, skip_locked=True)).first()
                if row is None:
                    return deleted
                sharing.drop_world(self.database, connection, row)
            log.info("retention deleted session %s of tenant %s", row.id, row.tenant)
            deleted.append(row.id)
