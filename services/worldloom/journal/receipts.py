"""What calls with a request id have done, so that a repeat does nothing more and gets the same answer."""

import sqlalchemy as sa

from worldloom.journal import rows
from worldloom.journal.envelope import seal_document, unseal
from worldloom.journal.schema import receipts
from worldloom.journal.types import Request

Outcome = tuple[int, ...]


def find(connection: sa.Connection, tenant: str, request: Request | None) -> Outcome | None:
    """Return the first call's outcome, or None if this is the first. Lock the tenant's row to be sure of that."""
    if request is None:
        return None
    key = rows.request_values(request)["request"]
    row = connection.execute(receipts.select().where(receipts.c.tenant == tenant, receipts.c.request == key)).first()
    if row is None:
        return None
    rows.check_same_request(row, request)
    return unseal(row.outcome, key, Outcome)


def keep(connection: sa.Connection, tenant: str, request: Request | None, outcome: Outcome = ()) -> None:
    if values := rows.request_values(request):
        connection.execute(
            receipts.insert(), {**values, "tenant": tenant, "outcome": seal_document(outcome, values["request"])}
        )
