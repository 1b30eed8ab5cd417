"""A world rebuilt from a bounded part of its journal goes on exactly as it would have."""

import numpy as np
import pytest
import pytest_asyncio
from msgspec.structs import replace

from tests.stages.driver import World, decoded
from worldloom.cli.stages import open_workers
from worldloom.contract import messages as m
from worldloom.contract.errors import StageError
from worldloom.contract.worker import tell

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def workers(tiny_checkpoint):
    async with open_workers({"model": str(tiny_checkpoint), "variant": ("fast", "ar", "bi"), "threads": 1}) as workers:
        yield workers


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def undisturbed(workers):
    world = await World(workers, "undisturbed").open()
    await world.play(36)
    return world


def same_chunks(first, second):
    frames = [decoded([packet for chunk in world.chunks for packet in chunk.packets]) for world in (first, second)]
    return [chunk.record for chunk in first.chunks] == [chunk.record for chunk in second.chunks] and np.array_equal(
        *frames
    )


async def test_beyond_the_wan_decoders_reach_and_the_budget(workers, undisturbed):
    restored = await World(workers, "restored").open()
    await restored.restore(undisturbed.chunks[:32])
    await restored.play(4)
    assert same_chunks(restored, undisturbed)


async def test_a_short_replay_would_not_do(workers, undisturbed):
    await tell(workers.decoders[0], m.OpenDecoder("short", 0, undisturbed.settings, "float", 28))
    for chunk in undisturbed.chunks[28:33]:
        *_, low_res = await tell(workers.decoders[0], m.Decode("short", 0, chunk.record.chunk, chunk.record.latents))
    assert low_res.latents != undisturbed.chunks[32].record.low_res


async def test_spare_pages_change_no_result(workers, undisturbed):
    plain = await World(workers, "plain", prepare=False).open()
    await plain.play(13)
    assert len(plain.chunks[-1].memory.kept) < 13
    assert [chunk.record for chunk in plain.chunks] == [chunk.record for chunk in undisturbed.chunks[:13]]


async def test_features_are_recomputed_only_from_enough_latents(workers, undisturbed):
    world, records = await World(workers, "lost").open(), [chunk.record for chunk in undisturbed.chunks]
    bare = replace(records[20], features=None)
    with pytest.raises(StageError, match="needs the latents of the 6 before it"):
        await tell(world.denoiser, m.Remember("lost", 1, (records[0], *records[15:20], bare)))
    replies = await tell(world.denoiser, m.Remember("lost", 1, (records[0], *records[14:20], bare)))
    assert replies == [m.Features(20, records[20].features)]


@pytest.mark.parametrize("variant", ["ar", "bi"])
async def test_guided_variants_past_the_budget(workers, variant):
    chosen = {"variant": variant, "steps": 2, "chunk_length": 2, "memory_budget": 4}
    world, restored = [await World(workers, f"{variant}-{role}", **chosen).open() for role in ("first", "second")]
    await world.play(8)
    await restored.restore(world.chunks[:6])
    await restored.play(2)
    assert same_chunks(restored, world)
