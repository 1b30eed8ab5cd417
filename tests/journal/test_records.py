import asyncio
import time

import pytest

from tests.journal.samples import chunk, contents, derived, emptied, extend, flipped, lease_on, new_world, tensor
from worldloom.journal import schema
from worldloom.journal.errors import Conflict, Corrupt, NotFound, OverQuota


async def test_chunks_come_back_in_the_order_asked_for(journal):
    lease = await new_world(journal, 7)
    expected = [chunk(0)]
    for index in range(1, 7):
        expected.append(chunk(index, expected[-1]))
    assert await journal.records.chunks(lease.world, [6, 0, 3]) == [expected[6], expected[0], expected[3]]
    assert await journal.records.latents(lease.world, 5) == tensor("5/0")
    assert await journal.records.derived(lease.world, 5) == derived("5/0")
    for index in (-1, 7):
        for read in (journal.records.chunks(lease.world, [0, index]), journal.records.latents(lease.world, index)):
            with pytest.raises(NotFound, match=f"no chunk {index}"):
                await read


async def test_a_repeated_commit_counts_once_and_a_different_one_is_refused(journal, backdoor):
    lease = await new_world(journal)
    await asyncio.gather(*(journal.records.commit(lease, chunk(0), tensor(0)) for _ in range(4)))
    for wrong, latents in [(chunk(0), tensor(1)), (chunk(0, seed=1), tensor(0)), (chunk(2), tensor(0))]:
        with pytest.raises(Conflict):
            await journal.records.commit(lease, wrong, latents)
    assert (await journal.worlds.get(lease.world)).chunks == 1 and len(backdoor.blobs()) == 2
    assert [(item.chunks, item.frames) for item in (await journal.usage.list("acme")).items] == [(1, 13)]


async def test_a_chunk_that_would_pass_the_quota_is_not_stored_or_billed(journal, backdoor):
    lease = await new_world(journal)
    stored = backdoor.stored_bytes()
    with pytest.raises(OverQuota, match="bytes of storage"):
        await journal.records.commit(lease, chunk(0), tensor(0), quota=stored + 1000)
    assert backdoor.stored_bytes() == stored and not (await journal.usage.list("acme")).items


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "missing", "swapped"])
async def test_damaged_latents_are_named_and_a_damaged_derived_part_is_replaced(journal, backdoor, damage):
    lease = await new_world(journal, 3)
    whole = await contents(journal, lease.world)
    for index, name in [(2, "latents"), (1, "derived")]:
        place = backdoor.blob(lease.world, index, name)
        data, another = backdoor.read(place), backdoor.read(backdoor.blob(lease.world, 0, name))
        backdoor.write(
            place, {"flipped": flipped(data), "cut": data[:-9], "empty": b"", "swapped": another}.get(damage)
        )

    assert await journal.records.derived(lease.world, 1) is None
    await journal.records.derive(lease, 1, derived("1/0"))
    with pytest.raises(Corrupt, match="rewind or fork") as caught:
        await journal.records.latents(lease.world, 2)
    await journal.worlds.rewind(lease, caught.value.chunk)
    assert await contents(journal, lease.world) == whole[:3]
    await emptied(journal)
    assert await journal.storage.tenant_bytes("acme") == backdoor.stored_bytes()


async def test_a_damaged_row_is_named(journal, backdoor):
    lease = await new_world(journal, 2)
    record = backdoor.record(lease.world, 1)
    body = next(row.body for row in backdoor.rows(schema.records) if row.id == record)
    backdoor.run(schema.records.update().where(schema.records.c.id == record).values(body=flipped(body)))
    with pytest.raises(Corrupt) as caught:
        await journal.records.chunks(lease.world, [0, 1])
    assert (await journal.worlds.fork(lease.world, caught.value.chunk)).chunks == 1


async def test_usage_counts_what_each_world_generated_and_outlives_it(journal):
    parent = await new_world(journal, 3, labels={"user": "ada"})
    fork = await journal.worlds.fork(parent.world, labels={"user": "bo"})
    await extend(journal, await lease_on(journal, fork.id), 1)
    await journal.worlds.rewind(parent, 2)
    await extend(journal, parent, 1, seed=1)
    await new_world(journal, 1, tenant="rival")
    assert (await journal.worlds.get(parent.world)).generated_seconds == 61 / 16
    await journal.worlds.delete(parent.world)

    seconds = {"ada": 0, "bo": 0}
    for item in (await journal.usage.list("acme")).items:  # two for a world, if the hour has just turned
        assert item.end_time == item.start_time + 3600 and time.time() - 4000 < item.start_time <= time.time()
        seconds[item.labels["user"]] += item.seconds
    assert seconds == {"ada": 61 / 16, "bo": 1}


async def test_usage_is_listed_by_hour_in_pages(journal, backdoor):
    leases = [await new_world(journal, 1) for _ in range(3)]
    backdoor.run(schema.usage.update().values(hour=7200))
    await extend(journal, leases[0], 1)
    first = await journal.usage.list(None, page_size=2)
    second = await journal.usage.list(None, page_size=2, page_token=first.next_token)
    assert [item.frames for item in first.items + second.items] == [13, 13, 13, 16] and not second.next_token
    assert len((await journal.usage.list("acme", 7200, 10800)).items) == 3
    assert len((await journal.usage.list("acme", 7200.5)).items) == 1
    assert (await journal.usage.list("acme", None, 7200)).items == []
