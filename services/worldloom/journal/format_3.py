"""The migration from format 2, in which a world had a link to each of its records, to ranges of branches."""

from contextlib import suppress

import sqlalchemy as sa

from worldloom.journal import rows, titles
from worldloom.journal.database import NOW
from worldloom.journal.envelope import seal_document
from worldloom.journal.errors import Corrupt

OF_WORLD = "FOREIGN KEY (world) REFERENCES worlds (id) ON DELETE CASCADE"
SPAN = "branch TEXT NOT NULL, first BIGINT NOT NULL, stop BIGINT NOT NULL"
TABLES = [
    # This comes first, since it waits for the transactions of routers that still run, and holds off their next ones.
    "ALTER TABLE worlds ADD COLUMN request_digest TEXT",
    "ALTER TABLE queue ADD COLUMN idle BOOLEAN NOT NULL DEFAULT FALSE",
    "ALTER TABLE journal ADD COLUMN behind BOOLEAN NOT NULL DEFAULT FALSE",
    "ALTER TABLE journal ADD COLUMN marked_since DOUBLE PRECISION NOT NULL DEFAULT 0",
    f"CREATE TABLE labels (label TEXT NOT NULL, world TEXT NOT NULL, PRIMARY KEY (label, world), {OF_WORLD})",
    "CREATE INDEX labels_by_world ON labels (world)",
    "CREATE TABLE positions (branch TEXT NOT NULL, chunk BIGINT NOT NULL, record TEXT NOT NULL, total BIGINT NOT NULL,"
    " PRIMARY KEY (branch, chunk))",
    f"CREATE TABLE ranges (world TEXT NOT NULL, {SPAN}, PRIMARY KEY (world, first), {OF_WORLD})",
    "CREATE INDEX ranges_by_branch ON ranges (branch, stop)",
    f"CREATE TABLE dropped ({SPAN}, PRIMARY KEY (branch, first))",
]
# Worlds share only beginnings. So if each record goes to the least of the worlds that have it, a world's own records
# are a run at its end, and every other world has the beginning of that run or none of it.
LINKS_TO_RANGES = [
    """INSERT INTO positions (branch, chunk, record, total)
    SELECT branch, chunk, record, SUM(size) OVER (PARTITION BY branch ORDER BY chunk) FROM (
        SELECT branch, chunk, record,
            LENGTH(body) + (SELECT COALESCE(SUM(size), 0) FROM parts WHERE parts.record = records.id) AS size
        FROM (SELECT MIN(world) AS branch, MIN(chunk) AS chunk, record FROM links GROUP BY record) AS owned
        JOIN records ON records.id = owned.record
    ) AS sized""",
    """INSERT INTO ranges (world, branch, first, stop)
    SELECT world, branch, MIN(links.chunk), MAX(links.chunk) + 1
    FROM links JOIN positions ON positions.record = links.record GROUP BY world, branch""",
    "DROP TABLE links",
]
PAGE = 1000


def migrate(connection: sa.Connection) -> None:
    number = "BIGSERIAL" if connection.dialect.name == "postgresql" else "INTEGER"
    marks = f"CREATE TABLE marks (number {number} NOT NULL PRIMARY KEY, token TEXT NOT NULL UNIQUE)"
    for statement in (*TABLES, marks, *LINKS_TO_RANGES):
        connection.exec_driver_sql(statement)
    connection.execute(sa.table("journal", sa.column("marked_since")).update().values(marked_since=NOW))
    _index_labels(connection)
    _forget_titles_of_deleted_worlds(connection)


def _index_labels(connection: sa.Connection) -> None:
    page = sa.text("SELECT id, start, labels FROM worlds WHERE id > :last ORDER BY id LIMIT :size")
    last = ""
    while found := connection.execute(page, {"last": last, "size": PAGE}).all():
        for row in found:
            with suppress(Corrupt):  # a damaged world must not keep the others from opening
                _relabel(connection, row)
        last = found[-1].id


def _relabel(connection: sa.Connection, row: rows.Row) -> None:
    start, labels = titles.move_title(rows.read_start(row), rows.read_labels(row.id, row.labels))
    if start.title:
        values = {"id": row.id, "start": seal_document(start, f"{row.id}/start")}
        values["labels"] = rows.seal_labels(row.id, labels)
        connection.execute(sa.text("UPDATE worlds SET start = :start, labels = :labels WHERE id = :id"), values)
        connection.execute(sa.text("UPDATE usage SET labels = :labels WHERE world = :id"), values)
    for label in rows.label_keys(labels):
        insert = sa.text("INSERT INTO labels (label, world) VALUES (:label, :id)")
        connection.execute(insert, {"label": label, "id": row.id})


def _forget_titles_of_deleted_worlds(connection: sa.Connection) -> None:
    page = sa.text(
        "SELECT hour, world, labels FROM usage WHERE (hour, world) > (:hour, :world) ORDER BY hour, world LIMIT :size"
    )
    update = sa.text("UPDATE usage SET labels = :labels WHERE hour = :hour AND world = :world")
    last = {"hour": -1, "world": ""}
    while found := connection.execute(page, {**last, "size": PAGE}).all():
        for row in found:
            last = {"hour": row.hour, "world": row.world}
            with suppress(Corrupt):
                labels = rows.read_labels(row.world, row.labels)
                if titles.VISITOR in labels and labels.pop(titles.TITLE, None) is not None:
                    connection.execute(update, {**last, "labels": rows.seal_labels(row.world, labels)})
