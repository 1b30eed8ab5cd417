import asyncio
import dataclasses
import time
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.journal.samples import START, Backdoor, contents, emptied, new_world
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions
from worldloom.journal.storage import over_fair_share

DAY = 86400


async def aged_worlds(journal, backdoor, days, tenant="acme"):
    made = []
    for age in days:
        lease = await new_world(journal, 2, tenant)
        await journal.leases.release(lease)
        backdoor.change(lease.world, update_time=time.time() - age * DAY)
        made.append(lease.world)
    return made


async def test_retention_by_age_spares_recent_and_leased_worlds(journal, backdoor):
    old, recent, playing = await aged_worlds(journal, backdoor, [9, 1, 20])
    await journal.leases.acquire(playing, "router", 600)
    assert await journal.storage.retain() == []
    assert await journal.storage.retain(max_age=7 * DAY) == [old]
    assert {world.id for world in (await journal.worlds.list(None)).items} == {recent, playing}
    await emptied(journal)
    assert len(backdoor.blobs()) == 10


async def test_retention_by_size_takes_the_oldest_and_no_more(journal, other, backdoor):
    worlds = await aged_worlds(journal, backdoor, [2, 4, 1, 3])
    assert await journal.storage.retain(max_bytes=2**40) == []
    limit = backdoor.stored_bytes() * 6 // 10
    first, second = await asyncio.gather(*(j.storage.retain(max_bytes=limit) for j in (journal, other)))
    assert sorted(first + second) == sorted([worlds[1], worlds[3]])
    await emptied(journal)
    assert backdoor.stored_bytes() <= limit


async def test_a_tenant_under_its_fair_share_loses_nothing_to_another(journal, backdoor):
    modest = await aged_worlds(journal, backdoor, [9, 9], "modest")
    greedy = await aged_worlds(journal, backdoor, [6, 5, 4, 3, 2, 1], "greedy")
    limit = backdoor.stored_bytes() * 55 // 80
    assert await journal.storage.retain(max_bytes=limit) == greedy[:3]
    # Not even when the other's worlds cannot go, since they are being played.
    for world in greedy[3:]:
        await journal.leases.acquire(world, "router", 600)
    assert await journal.storage.retain(max_bytes=limit * 45 // 55) == []
    assert await journal.storage.retain(max_bytes=limit * 25 // 55) == modest[:1]


@given(st.dictionaries(st.text(max_size=2), st.integers(0, 100), max_size=8), st.integers(0, 400))
@settings(derandomize=True)
def test_fair_shares(sizes, capacity):
    level = max(level for level in range(101) if sum(min(size, level) for size in sizes.values()) <= capacity)
    assert set(over_fair_share(sizes, capacity)) == {name for name, size in sizes.items() if size > level}


async def test_upkeep_applies_the_options(journal, open_journal, options, backdoor):
    _, recent = await aged_worlds(journal, backdoor, [9, 1])
    upkeep = asyncio.create_task((await open_journal(dataclasses.replace(options, retain_days=7))).maintain())
    while len(backdoor.blobs()) > 5:
        await asyncio.sleep(0.05)
    upkeep.cancel()
    assert [world.id for world in (await journal.worlds.list(None)).items] == [recent]


async def test_a_sweep_takes_only_this_journals_old_orphans(journal, open_journal, options, backdoor, tmp_path, caplog):
    lease = await new_world(journal, 2)
    whole, blobs = await contents(journal, lease.world), backdoor.blobs()
    journal.storage.blobs.put("ab" * 16, b"written just before a crash", durable=True)
    assert await journal.storage.sweep() == 0

    neighbour = await open_journal(dataclasses.replace(options, data=tmp_path / "neighbour", database=None))
    assert await neighbour.storage.sweep(grace=-60) == 0
    assert await journal.storage.sweep(grace=-60) == 1
    assert "ab" * 16 in caplog.text
    assert backdoor.blobs() == blobs and await contents(journal, lease.world) == whole


async def test_deleting_gives_the_disk_back(tmp_path):
    async def size_after(work):
        journal = await Journal.open(JournalOptions(tmp_path))
        await work(journal)
        await emptied(journal)
        await journal.close()
        return sum(path.stat().st_size for path in Path(tmp_path).rglob("*") if path.is_file())

    async def fill(journal):
        for _ in range(100):
            await journal.worlds.create("acme", START, bytes(10000))

    empty = await size_after(lambda journal: journal.storage.retain())
    assert await size_after(fill) > empty + 1_000_000
    assert await size_after(lambda journal: journal.storage.retain(max_bytes=0)) < empty + 100_000  # its events
    assert await size_after(lambda journal: journal.events.expire(age=-1)) <= empty + 32  # the mark
    Backdoor(JournalOptions(tmp_path)).assert_empty()
