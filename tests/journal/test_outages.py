import asyncio
import dataclasses
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.journal.samples import IMAGE, START, TTL, Backdoor, chunk, contents, emptied, extend, new_world, tensor
from tests.processes import free_port
from tests.stores import cluster_options, stores
from worldloom.journal import blobs, direct
from worldloom.journal.database import Postgres, Sqlite
from worldloom.journal.errors import Corrupt, Full, Unavailable
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions
from worldloom.world.errors import InputError, WorldloomError


async def test_the_journal_goes_on_after_a_database_crash(open_journal, tmp_path):
    journal, postgres = await open_journal(cluster_options(tmp_path)), stores()[0]
    lease = await new_world(journal, 2)
    before = await contents(journal, lease.world)
    postgres.crash()
    try:
        for call in (journal.worlds.get(lease.world), journal.records.commit(lease, chunk(2), tensor(2))):
            with pytest.raises(Unavailable, match="database"):
                await call
    finally:
        postgres.start()
    assert await contents(journal, lease.world) == before
    await extend(journal, lease, 1)
    assert await journal.storage.sweep(grace=-60) == 1


@pytest.mark.parametrize("run", [direct.run, sa.Connection.execute])
def test_a_connection_that_is_lost_as_a_read_ends_is_an_outage_and_logs_no_traceback(run, caplog):
    with closing(Postgres(stores()[0].new_database())) as database:
        with pytest.raises(Unavailable, match="database"), database.read() as connection:
            (process,) = run(connection, sa.text("SELECT pg_backend_pid()"), {}).fetchone()
            assert database.scalar(sa.select(sa.func.pg_terminate_backend(process, 5000)))
        assert database.scalar(sa.select(1)) == 1
    assert not caplog.records


async def test_a_volume_that_is_away_has_not_lost_its_blobs(open_journal, tmp_path):
    options = JournalOptions(tmp_path)
    journal = await open_journal(options)
    lease, doomed = await new_world(journal, 1), await new_world(journal, 1)
    (tmp_path / "blobs").rename(tmp_path / "away")
    for call in (journal.records.derived(lease.world, 0), journal.records.commit(lease, chunk(1), tensor(1))):
        with pytest.raises(Unavailable):
            await call
    assert await journal.leases.renew([lease], TTL)
    await journal.worlds.delete(doomed.world)
    (tmp_path / "away").rename(tmp_path / "blobs")
    assert (await journal.storage.health()).trash_blobs == 3
    await emptied(journal)
    assert (await journal.storage.health()).trash_blobs == 0
    assert len(Backdoor(options).blobs()) == 3


async def test_writes_stop_while_the_database_still_has_room_to_delete(open_journal, tmp_path, monkeypatch):
    journal = await open_journal(JournalOptions(tmp_path))
    lease = await new_world(journal, 1)
    monkeypatch.setattr(blobs, "HEADROOM_BYTES", 2 * shutil.disk_usage(tmp_path).free)
    for call in (journal.worlds.create("acme", START, IMAGE), journal.records.commit(lease, chunk(1), tensor(1))):
        with pytest.raises(Full):
            await call
    await journal.worlds.delete(lease.world)
    await emptied(journal)
    Backdoor(JournalOptions(tmp_path)).assert_empty()


def test_a_new_sqlite_file_that_another_router_is_setting_up_is_waited_for(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.db", isolation_level=None, check_same_thread=False)) as other:
        other.executescript("PRAGMA auto_vacuum=FULL; BEGIN IMMEDIATE")
        (ending := threading.Timer(0.3, other.rollback)).start()
        try:
            with closing(Sqlite(tmp_path / "journal.db")) as database:
                assert database.scalar(sa.text("PRAGMA journal_mode")) == "wal"
        finally:
            ending.join()


async def test_routers_may_start_at_the_same_moment(open_journal, options):
    routers = await asyncio.gather(*(open_journal(options) for _ in range(4)))
    world = await routers[0].worlds.create("acme", START, IMAGE)
    assert [await router.records.image(world.id) for router in routers] == [IMAGE] * 4


async def test_a_wrong_setting_names_its_cause_and_no_password(tmp_path):
    good, closed = cluster_options(tmp_path), f"127.0.0.1:{free_port()}"
    (tmp_path / "file").write_text("")
    for changes, cause in [
        ({"database": "mysql://u:hunter2@127.0.0.1/x"}, "--database must look like"),
        ({"database": "hunter2"}, "--database must look like"),
        ({"database": f"postgresql://u:hunter2@{closed}/x"}, "database is unavailable"),
        ({"database": stores()[0].url("other")}, "does not exist"),
        ({"database": good.database + "_other"}, "no schema"),
        ({"database": good.database + "&colour=red"}, "colour"),
        ({"object_store": "bucket"}, "--object-store must look like"),
        ({"object_store": "s3://no-such-bucket"}, "NoSuchBucket"),
        ({"s3_endpoint": closed}, "--s3-endpoint is wrong"),
        ({"s3_endpoint": f"http://{closed}"}, "object store is unavailable"),
        ({"database": None, "data": tmp_path / "file"}, "cannot be used as a folder"),
    ]:
        with pytest.raises(WorldloomError, match=cause) as caught:
            await Journal.open(dataclasses.replace(good, **changes))
        assert "hunter2" not in str(caught.value)


async def test_a_database_is_not_opened_with_another_store(open_journal, tmp_path):
    options = cluster_options(tmp_path)
    await new_world(await open_journal(options))
    for store in (options.object_store + "-typo", None):
        with pytest.raises(InputError, match="tensors are not in"):
            await Journal.open(dataclasses.replace(options, object_store=store))


async def test_routers_of_an_empty_database_cannot_have_a_folder_each(open_journal, tmp_path):
    options = JournalOptions(tmp_path / "one", stores()[0].new_database())
    await (await open_journal(options)).storage.mark()  # as a router does when it starts
    with pytest.raises(InputError, match="give all one --data"):
        await Journal.open(dataclasses.replace(options, data=tmp_path / "another"))


async def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "journal.db").write_bytes(b"not a database " * 100)
    with pytest.raises(Corrupt, match=r"journal\.db is damaged"):
        await Journal.open(JournalOptions(tmp_path))
    assert (tmp_path / "journal.db").read_bytes() == b"not a database " * 100
