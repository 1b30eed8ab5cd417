"""Creates the tables, or brings those of an earlier release up to date."""

import secrets
from collections.abc import Callable

import sqlalchemy as sa

from worldloom.journal import format_3, format_5, schema
from worldloom.journal.database import Database
from worldloom.journal.errors import JournalError, NewerFormat


def _mark_facts(connection: sa.Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE records ADD COLUMN has_facts BOOLEAN NOT NULL DEFAULT FALSE")


def _allow_revisions(connection: sa.Connection) -> None:
    double = sa.Double().compile(connection.dialect)
    for statement in (
        "ALTER TABLE worlds ADD COLUMN revisable BOOLEAN NOT NULL DEFAULT FALSE",
        f"CREATE TABLE superseded (key TEXT NOT NULL PRIMARY KEY, record TEXT NOT NULL, time {double} NOT NULL)",
        "CREATE INDEX superseded_by_record ON superseded (record)",
        "CREATE INDEX superseded_by_time ON superseded (time)",
    ):
        connection.exec_driver_sql(statement)


# The first step turns format 1 into format 2, and so on. Released steps never change.
STEPS: list[Callable[[sa.Connection], None]] = [_mark_facts, format_3.migrate, _allow_revisions, format_5.migrate]


def migrate(database: Database) -> str:
    """Bring the tables up to date in one transaction, one router at a time. Return the installation's id."""
    current = len(STEPS) + 1
    with database.write() as connection:
        database.exclude_others(connection)
        present = set(sa.inspect(connection).get_table_names())
        if schema.journal.name not in present:
            if taken := sorted(present & schema.metadata.tables.keys()):
                raise JournalError(f"the database already has a table named {taken[0]}; give the journal an empty one")
            schema.metadata.create_all(connection)
            connection.execute(schema.journal.insert().values(format=current, installation=secrets.token_hex(8)))
        query = sa.select(schema.journal.c.format, schema.journal.c.installation)
        found, installation = connection.execute(query).one()
        if found > current:
            raise NewerFormat(
                f"the journal has format {found}, and this release reads up to format {current}; upgrade worldloom"
            )
        if found < current:
            for step in STEPS[found - 1 :]:
                step(connection)
            connection.execute(schema.journal.update().values(format=current))
        return installation
