"""Runs the statements of every chunk on the driver's own cursor. SQLAlchemy's work for each is five times SQLite's."""

import functools
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

# Parameters go by position, since sqlite3 gives up the interpreter to look up each name.
_DIALECTS = {"sqlite": sqlite.dialect(), "postgresql": postgresql.psycopg.dialect(paramstyle="format")}


def run(connection: sa.Connection, statement: Any, values: Mapping[str, object]) -> Any:
    """Return the cursor, whose rows are plain tuples.

    The statement must be a constant, since it is compiled once. Columns' defaults count only if the database has them.
    """
    if not connection.in_transaction():
        connection.begin()  # The pool would otherwise end the driver's transaction, and log a traceback if that fails.
    sql, order, constants = _compiled(connection.dialect.name, statement, *values)
    cursor, failure = connection.connection.cursor(), connection.dialect.loaded_dbapi.Error
    try:
        return cursor.execute(sql, [values[name] if name in values else constants[name] for name in order])
    except failure as error:
        if lost := connection.dialect.is_disconnect(error, connection.connection, cursor):
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(sql, None, error, failure, connection_invalidated=lost) from error


@functools.cache
def _compiled(dialect: str, statement: Any, *names: str) -> tuple[str, list[str], dict[str, object]]:
    compiled = statement.compile(dialect=_DIALECTS[dialect], column_keys=names)
    constants = {name: value for name, value in compiled.params.items() if value is not None}
    return str(compiled), compiled.positiontup, constants
