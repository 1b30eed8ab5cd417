"""Telling whether the blob store has been written through another copy of the database.

After a restore, or in a clone, the store holds blobs that this database does not know, and blobs that it would delete
while the other copy still needs them. So routers keep putting a new random mark in the database and then in the store.
A mark in the store that the database never made gives the other copy away, whatever the clocks say.
"""

import secrets

import sqlalchemy as sa

from worldloom.journal.blobs import Blobs
from worldloom.journal.database import Database
from worldloom.journal.schema import journal, marks

MARKS_KEPT = 10_000  # The database keeps earlier marks, since another router's may still be on its way to the store.
BEHIND = (
    "the blob store is ahead of the database, as after a restore or in a clone, so no blob is deleted or swept; "
    "once no other copy of the database uses this store, run `worldloom journal adopt`"
)


def is_behind(database: Database, blobs: Blobs) -> bool:
    """Say whether the store has been written through another copy of the database.

    Once that is found it is recorded, and holds for every router until `Storage.adopt`.
    """
    if database.scalar(sa.select(journal.c.behind)):
        return True
    token = blobs.read_mark()
    if not token or database.scalar(sa.select(marks.c.number).where(marks.c.token == token)):
        return False
    with database.write() as connection:
        connection.execute(journal.update().values(behind=True))
    return True


def leave_mark(database: Database, blobs: Blobs) -> bool:
    """Replace the store's mark, and return whether the database was behind.

    A database that is behind leaves marks too, to warn the other copy.
    """
    behind, token = is_behind(database, blobs), secrets.token_hex(16)  # Asked first, as the old mark is the evidence.
    with database.write() as connection:
        number = connection.scalar(marks.insert().values(token=token).returning(marks.c.number))
    blobs.write_mark(token)
    if number and number % 100 == 0:
        with database.write() as connection:
            connection.execute(marks.delete().where(marks.c.number < number - MARKS_KEPT))
    return behind
