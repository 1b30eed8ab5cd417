import asyncio
import dataclasses
import math
import random

import pytest

from tests.journal.samples import (
    IMAGE,
    SETTINGS,
    START,
    chunk,
    contents,
    emptied,
    extend,
    flipped,
    lease_on,
    new_world,
    tensor,
)
from worldloom.contract.messages import Tensor
from worldloom.journal import schema
from worldloom.journal.archive_checks import MAX_DOCUMENT_BYTES
from worldloom.journal.archive_format import SIGNATURE, ArchiveWriter, End, Entry, Head
from worldloom.journal.errors import OverQuota, Rewound
from worldloom.journal.options import JournalOptions
from worldloom.journal.types import Inputs
from worldloom.world.action import Action
from worldloom.world.errors import InputError
from worldloom.world.pose import Pose
from worldloom.world.prompt import WorldPrompt


async def exported(journal, world):
    return b"".join([piece async for piece in journal.archive.export(await journal.worlds.get(world))])


async def pieces(data, size=1000):
    for start in range(0, len(data), size):
        yield data[start : start + size]


def written(*entries, start=START):
    writer = ArchiveWriter()
    return b"".join(map(writer.write, [Head(start, Inputs(START.prompt), {}, len(entries), IMAGE), *entries, End()]))


async def test_a_parents_title_neither_leaves_nor_comes_in_a_file(journal):
    parent = await journal.worlds.create("acme", dataclasses.replace(START, title="Ada's lake"), IMAGE)
    fork = await journal.worlds.fork(parent.id, title="A pond")
    data = await exported(journal, fork.id)
    assert fork.start.parent_title == "Ada's lake" and b"A pond" in data and b"Ada" not in data
    assert (await journal.archive.load(pieces(written(start=fork.start)), "acme")).start.parent_title == ""


async def test_a_world_moves_to_another_installation_and_back(journal, open_journal, tmp_path):
    lease = await new_world(journal, 7, labels={"a": "b"})
    await extend(journal, lease, 1, derive=False)
    await journal.worlds.save_inputs(lease, Inputs(WorldPrompt(text="pending")))
    data = await exported(journal, lease.world)

    elsewhere = await open_journal(JournalOptions(tmp_path / "elsewhere"))
    there = await elsewhere.archive.load(pieces(data, 7), "rival")
    back = await journal.archive.load(pieces(data := await exported(elsewhere, there.id)), "home", request_id="r")
    assert (back.tenant, back.labels, back.start, back.inputs.prompt.text) == ("home", {"a": "b"}, START, "pending")
    assert await contents(journal, back.id) == await contents(journal, lease.world)
    assert back.size_bytes == await journal.storage.tenant_bytes("home") > 0
    assert (await journal.usage.list("home")).items == []
    assert (await journal.archive.load(pieces(data), "home", request_id="r")).id == back.id
    with pytest.raises(InputError, match="another request"):
        await journal.archive.load(pieces(written()), "home", request_id="r")
    await extend(journal, await lease_on(journal, back.id), 1)


async def test_an_export_is_of_one_moment(journal):
    lease = await new_world(journal, 3)
    before, stream = await exported(journal, lease.world), journal.archive.export(await journal.worlds.get(lease.world))
    first = await anext(stream)
    await extend(journal, lease, 1)
    assert first + b"".join([piece async for piece in stream]) == before

    for replayed in (3, 0):
        stream = journal.archive.export(await journal.worlds.get(lease.world))
        await anext(stream)
        await journal.worlds.rewind(lease, 1)
        await extend(journal, lease, replayed, seed=1)
        with pytest.raises(Rewound):
            [piece async for piece in stream]


async def test_of_imports_that_race_for_a_quota_one_gets_through(journal, other, backdoor):
    lease = await new_world(journal, 6, tenant="source")
    data, size = await exported(journal, lease.world), (await journal.worlds.get(lease.world)).size_bytes
    loads = [j.archive.load(pieces(data), "acme", quota=size * 10 // 9) for j in [journal, other] * 6]
    results = await asyncio.gather(*loads, return_exceptions=True)
    assert sum(isinstance(result, OverQuota) for result in results) == 11
    await emptied(journal)
    assert await journal.storage.tenant_bytes("acme") == size and backdoor.stored_bytes() == 2 * size


async def test_a_damaged_file_is_refused_and_leaves_nothing(journal, backdoor):
    data, rng = written(Entry(chunk(0), tensor(0)), Entry(chunk(1, chunk(0)), tensor(1))), random.Random(0)
    places = [0, len(SIGNATURE) + 4, len(data) - 1, *rng.sample(range(len(data)), 8)]
    another = written(Entry(chunk(0), tensor(2)), Entry(chunk(1, chunk(0)), tensor(3)))
    spliced = data[: data.index(tensor(0).data) + 1024] + another[another.index(tensor(2).data) + 1024 :]
    for bad in [data + b"\n", spliced, *(data[:n] for n in places), *(flipped(data, n) for n in places)]:
        with pytest.raises(InputError, match="world file"):
            await journal.archive.load(pieces(bad), "acme")
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        await journal.archive.load(pieces(SIGNATURE + (99).to_bytes(4) + data[20:]), "acme")
    with pytest.raises(OverQuota):
        await journal.archive.load(pieces(data), "acme", quota=len(data) // 2)
    await emptied(journal)
    backdoor.assert_empty()
    assert (await journal.archive.load(pieces(data), "acme", quota=len(data))).chunks == 2


async def test_an_impossible_world_is_refused_though_its_checksums_hold(journal, backdoor):
    def entry(**changes):
        return Entry(dataclasses.replace(chunk(0), **changes), tensor(0))

    for bad, fault in [
        (written(start=dataclasses.replace(START, settings=dataclasses.replace(SETTINGS, height=10**9))), "height"),
        (written(entry(text="a" * MAX_DOCUMENT_BYTES)), "too large"),
        (written(entry(index=1)), "out of order"),
        (written(entry(actions=())), "wrong actions"),
        (written(entry(actions=(Action(yaw=math.nan),) * 4)), "wrong actions"),
        (written(entry(pose=Pose(x=float("inf")))), "impossible pose"),
        (written(Entry(chunk(0), Tensor("float32", (2, 4, 8, 8), b""))), "fill its shape"),
        (written(Entry(chunk(0), Tensor("float32", (1,), bytes(4)))), "another size"),
    ]:
        with pytest.raises(InputError, match=fault):
            await journal.archive.load(pieces(bad, 2**20), "acme")
    await emptied(journal)
    backdoor.assert_empty()


@pytest.mark.parametrize("end", ["cancelled", "swept"])
async def test_an_unfinished_import_is_invisible_and_is_cleared_away(journal, backdoor, end):
    stalled = asyncio.Event()

    async def stalling():
        yield written(Entry(chunk(0), tensor(0)))[:-1]
        stalled.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(journal.archive.load(stalling(), "acme"))
    await stalled.wait()
    await journal.storage.sweep()
    assert len(backdoor.rows(schema.worlds)) == 1 and (await journal.worlds.list(None)).items == []
    if end == "swept":
        await journal.storage.sweep(grace=-60)
        await emptied(journal)
        backdoor.assert_empty()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await emptied(journal)
    backdoor.assert_empty()
