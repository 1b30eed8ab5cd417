"""Forgetting whoever some labels stand for: their worlds go, and what outlives worlds loses its labels."""

from collections.abc import Mapping

import sqlalchemy as sa

from worldloom.journal import event_log, receipts, rows, sharing, usage
from worldloom.journal.schema import events, usage_labels, worlds
from worldloom.journal.schema import usage as usage_records
from worldloom.journal.section import Section, threaded
from worldloom.journal.types import Request


class Eraser(Section):
    """The journal's section for erasing. It takes one world at a time, so a call that fails can be made again."""

    @threaded
    def erase(self, tenant: str, labels: Mapping[str, str], request: Request | None = None) -> receipts.Outcome:
        """Return how many worlds were deleted, and how many usage records lost their labels."""
        assert labels
        with self.database.read() as connection:
            if (first := receipts.find(connection, tenant, request)) is not None:
                return first
        deleted, stripped = self._delete_worlds(tenant, labels)
        stripped += self._strip_the_rest(tenant, labels)
        with self.database.write() as connection:
            sharing.charge(connection, tenant)
            if (first := receipts.find(connection, tenant, request)) is not None:
                return first
            receipts.keep(connection, tenant, request, (deleted, stripped))
        return deleted, stripped

    def _delete_worlds(self, tenant: str, labels: Mapping[str, str]) -> tuple[int, int]:
        """A fork that is made meanwhile has the labels too, and is found in its turn."""
        labelled = rows.SELECT_WORLDS.where(worlds.c.tenant == tenant, *rows.labelled(labels)).limit(1)
        deleted = stripped = 0
        while True:
            with self.database.write() as connection:
                if row := connection.execute(labelled.with_for_update()).first():
                    sharing.drop_world(connection, row, "ERASED")
                    indexed = sa.select(sa.func.count(usage_labels.c.hour.distinct()))
                    stripped += connection.scalar(indexed.where(usage_labels.c.world == row.id)) or 0
                    usage.relabel(connection, row.id, {})
                    connection.execute(events.update().where(events.c.world == row.id).values(labels=None))
                    deleted += not row.importing
                # The locking query also finds nothing if its one row was deleted while it waited.
                elif not connection.execute(labelled).first():
                    return deleted, stripped

    def _strip_the_rest(self, tenant: str, labels: Mapping[str, str]) -> int:
        """These are the records and events of worlds that were deleted, or given other labels, before."""
        query = sa.select(usage_records.c.world, usage_records.c.hour).where(usage_records.c.tenant == tenant)
        told = sa.select(events.c.number).where(events.c.tenant == tenant, events.c.labels.is_not(None))
        with self.database.read() as connection:
            records = connection.execute(query.where(*usage.labelled(labels))).all()
            numbers = connection.scalars(told.where(*event_log.labelled(labels))).all()
        for first in range(0, max(len(records), len(numbers)), sharing.BATCH):
            with self.database.write() as connection:
                for world, hour in records[first : first + sharing.BATCH]:
                    usage.relabel(connection, world, {}, hour)
                these = (events.c.tenant == tenant) & events.c.number.in_(numbers[first : first + sharing.BATCH])
                connection.execute(events.update().where(these).values(labels=None))
        return len(records)
