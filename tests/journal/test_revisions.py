"""Revising a world's last chunk."""

import dataclasses

import pytest

from tests.journal.samples import chunk, contents, emptied, extend, lease_on, new_world, tensor
from worldloom.journal import schema
from worldloom.journal.errors import Fenced

FIRST, SECOND = chunk(1), dataclasses.replace(chunk(1, seed=1), input_ids=(1, 1, 2, 2))


async def steered(journal):
    lease = await new_world(journal, 1)
    await journal.records.commit(lease, FIRST, tensor("first"), revisable=True)
    return lease


async def test_a_revision_replaces_the_record_and_keeps_the_books(journal, backdoor):
    lease = await steered(journal)
    world = await journal.worlds.get(lease.world)
    assert (world.frames, world.final_frames) == (29, 13)
    for _ in range(2):
        assert await journal.records.revise(lease, SECOND, tensor("second"), final=True)
    assert not await journal.records.revise(lease, FIRST, None, final=True)
    assert (await contents(journal, lease.world))[-1] == (SECOND, tensor("second"), None)
    world = await journal.worlds.get(lease.world)
    assert (world.final_frames, world.generated_seconds) == (29, 29 / 16)

    # A backup may still name the first latents, so they outlast the trash and a sweep, but not their hour.
    await emptied(journal)
    assert await journal.storage.sweep(grace=-60) == 0
    assert backdoor.stored_bytes() > world.size_bytes
    backdoor.run(schema.superseded.update().values(time=0))
    await emptied(journal)
    assert backdoor.stored_bytes() == world.size_bytes == await journal.storage.tenant_bytes("acme")
    assert (await journal.worlds.fork(lease.world)).size_bytes == world.size_bytes


async def test_replaced_latents_go_with_their_world(journal, backdoor):
    lease = await steered(journal)
    assert await journal.records.revise(lease, SECOND, tensor("second"), final=False)
    await journal.worlds.delete(lease.world)
    await emptied(journal)
    backdoor.assert_empty()


@pytest.mark.parametrize("cause", ["fork", "finalise", "commit", "lease"])
async def test_a_chunk_that_others_may_have_read_is_never_revised(journal, cause):
    lease = await steered(journal)
    await journal.worlds.fork(lease.world, 1)  # This one does not share the chunk.
    world = await journal.worlds.get(lease.world)
    assert world.revisable
    if cause == "fork":
        await journal.worlds.fork(lease.world)
    elif cause == "finalise":
        await journal.worlds.finalise(world)
    elif cause == "commit":
        await extend(journal, lease, 1)
    else:
        old, lease = lease, await lease_on(journal, lease.world)
        with pytest.raises(Fenced):
            await journal.records.revise(old, SECOND, tensor("second"), final=False)
    assert not await journal.records.revise(lease, SECOND, tensor("second"), final=False)
    assert (await contents(journal, lease.world))[2][:2] == (FIRST, tensor("first"))
