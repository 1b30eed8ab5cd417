"""An old copy of the database meets the live blob store, after a restore or in a staging clone."""

import asyncio
import dataclasses
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from tests.journal.samples import Backdoor, contents, emptied, new_world
from tests.router.harness import eventually
from tests.stores import stores
from worldloom.cli.main import main
from worldloom.journal import journal as journal_module
from worldloom.journal import schema


def copy_database(options, folder):
    """Options for the copy, with the same blob store."""
    if options.database:
        copy = dataclasses.replace(options, database=stores()[0].new_database())
        source, target = Backdoor(options), Backdoor(copy)
        schema.metadata.create_all(target.engine)
        for table in schema.metadata.sorted_tables:
            if rows := source.rows(table):
                target.run(table.insert().values([row._asdict() for row in rows]))
        for table in ("worlds", "marks"):
            target.run(sa.text(f"SELECT setval('{table}_number_seq', 1000)"))
        return copy
    folder.mkdir()
    (folder / "blobs").symlink_to(options.data / "blobs")
    with (
        closing(sqlite3.connect(options.data / "journal.db")) as live,
        closing(sqlite3.connect(folder / "journal.db")) as old,
    ):
        live.backup(old)
    return dataclasses.replace(options, data=folder)


@pytest.mark.parametrize("live_router", ["stopped", "running"])
async def test_an_old_copy_deletes_nothing_until_it_is_adopted(
    journal, open_journal, options, backdoor, tmp_path, caplog, monkeypatch, live_router
):
    monkeypatch.setattr(journal_module, "MARK_SECONDS", 0.01)
    older = [(await new_world(journal, 1)).world for _ in range(2)]
    copy = copy_database(options, tmp_path / "copy")
    newer = [(await new_world(journal, 1)).world for _ in range(2)]
    whole, blobs = [await contents(journal, world) for world in older + newer], backdoor.blobs()
    if live_router == "stopped":
        await journal.close()
    else:
        upkeep = asyncio.create_task(journal.maintain())
        await eventually(journal.storage.blobs.read_mark)
        upkeep.cancel()

    for _ in range(2):  # Also after a restart, when the store has the copy's own mark.
        restored = await open_journal(copy)
        assert await restored.storage.sweep(grace=-60) == 0 and "ahead of the database" in caplog.text
        await restored.worlds.delete(older.pop())
        await emptied(restored)
        assert (await restored.storage.health()).behind and backdoor.blobs() == blobs
        await restored.close()
    live = await open_journal(options)
    assert [await contents(live, world.id) for world in (await live.worlds.list(None)).items[::-1]] == whole
    await journal.close()

    flags = {
        "data": copy.data,
        "database": copy.database,
        "object-store": copy.object_store,
        "s3-endpoint": copy.s3_endpoint,
    }
    words = ["journal", "adopt", *(f"--{name}={value}" for name, value in flags.items() if value)]
    assert "now owns" in (await asyncio.to_thread(CliRunner().invoke, main, words)).output
    restored = await open_journal(copy)
    await emptied(restored)
    assert await restored.storage.sweep(grace=-60) == 6 and not backdoor.blobs()


async def test_routers_that_share_a_database_are_not_behind_each_other(journal, other):
    await new_world(journal, 1)
    assert not any(await asyncio.gather(*(each.storage.mark() for each in [journal, other] * 20)))
