"""A world rebuilt from a bounded part of its journal goes on as it would have, whatever its family."""

import numpy as np
import pytest
import pytest_asyncio

from tests.stages.driver import World, decoded, packets_of, same_chunks
from worldloom.cli.stages import open_workers
from worldloom.contract import messages as m
from worldloom.contract.worker import ask, tell

pytestmark = pytest.mark.asyncio(loop_scope="module")
AFTER = 4  # chunks that are played after a restore


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def workers(model_flags):
    async with open_workers(model_flags) as workers:
        yield workers


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def undisturbed(workers):
    world = await World(workers, "undisturbed").open()
    await world.play(max(world.model.replay_chunks(world.settings) + 3, 2 * world.settings.memory_budget) + AFTER)
    return world


async def test_beyond_the_decoders_reach_and_the_budget(workers, undisturbed):
    restored, (*past, last) = await World(workers, "restored").open(), undisturbed.chunks[: 1 - AFTER]
    await restored.restore(past)
    if undisturbed.model.restore == "exact":
        await restored.play(AFTER)
        assert same_chunks(restored, undisturbed)
    else:  # It may go on differently, but what was stored decodes to the same frames.
        await ask(restored.denoiser, await restored.generate_request(), m.Latents)
        again = await tell(restored.decoder, m.Decode("restored", 0, last.record.chunk, last.record.latents))
        stream = [packet for chunk in (*past, last) for packet in chunk.packets]
        assert np.array_equal(decoded(packets_of(again)), decoded(stream)[-len(last.packets) :])


async def test_a_move_sends_only_the_chunks_that_the_denoiser_lacks(workers, undisturbed):
    moved, count = await World(workers, "moved").open(), undisturbed.settings.memory_budget + 3
    await moved.play(2)
    await moved.restore(undisturbed.chunks[:count], decoder=False)
    made = await ask(moved.denoiser, await moved.generate_request(), m.Latents)
    assert made.memory == undisturbed.chunks[count].memory
    assert made.latents == undisturbed.chunks[count].record.latents or undisturbed.model.restore == "continuous"


async def test_a_restore_never_needs_a_chunk_that_an_earlier_one_left_out(undisturbed):
    before = m.RestorePlan((), ())
    for index, chunk in enumerate(undisturbed.chunks):
        plan = await undisturbed.plan(chunk)
        assert {*plan.chunks} <= {*before.chunks, index} and {*plan.with_latents} <= {*before.with_latents, index}
        before = plan


async def test_spare_pages_change_no_result(workers, undisturbed):
    plain = await World(workers, "plain", endless=False).open()
    await plain.play(count := plain.settings.memory_budget + 5)
    assert [chunk[:2] for chunk in plain.chunks] == [chunk[:2] for chunk in undisturbed.chunks[:count]]
