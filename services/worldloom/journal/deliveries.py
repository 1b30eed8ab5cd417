"""How far each tenant's events have been sent as webhooks, and which router sends them."""

import sqlalchemy as sa

from worldloom.journal.database import NOW
from worldloom.journal.schema import deliveries, senders, tenants
from worldloom.journal.section import Section, threaded


class Deliveries(Section):
    """The journal's section for webhooks. One router sends at a time; if two ever do, events only come twice."""

    @threaded
    def lead(self, holder: str, ttl: float) -> bool:
        """Become or stay the sender for `ttl` seconds, unless another router is. The first starts from the present."""
        free = (senders.c.holder == holder) | (senders.c.lease_end <= NOW)
        if (is_free := self.database.scalar(sa.select(free))) is not None and not is_free:
            return False
        with self.database.write() as connection:
            if is_free is None:
                self.database.exclude_others(connection)
                if connection.execute(senders.select()).first() is None:
                    connection.execute(senders.insert().values(holder=holder, lease_end=0.0))
                    present = sa.select(tenants.c.name, tenants.c.last_event)
                    connection.execute(deliveries.insert().from_select(["tenant", "last_event"], present))
            return bool(
                connection.execute(senders.update().where(free).values(holder=holder, lease_end=NOW + ttl)).rowcount
            )

    @threaded
    def owed(self) -> dict[str, tuple[int, int]]:
        """For each tenant with events still to send: the last that was sent or has expired, and its last of all."""
        sent = sa.func.coalesce(deliveries.c.last_event, 0)
        query = sa.select(tenants.c.name, sent, tenants.c.last_expired, tenants.c.last_event)
        query = query.outerjoin(deliveries, deliveries.c.tenant == tenants.c.name)
        with self.database.read() as connection:
            found = connection.execute(query.where(tenants.c.last_event > sent)).all()
        return {tenant: (max(done, expired), last) for tenant, done, expired, last in found if last > expired}

    @threaded
    def advance(self, tenant: str, last: int) -> None:
        with self.database.write() as connection:
            if not connection.execute(
                deliveries.update().where(deliveries.c.tenant == tenant).values(last_event=last)
            ).rowcount:
                connection.execute(deliveries.insert().values(tenant=tenant, last_event=last))
