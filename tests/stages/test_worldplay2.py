"""What the stages do with WorldPlay2 alone: its pages, its image, its compressor and its memory."""

import math

import msgspec
import pytest
import pytest_asyncio
from msgspec.structs import replace

from tests.stages.driver import World, held, refused, same_chunks
from worldloom.cli.stages import open_workers
from worldloom.contract import messages as m
from worldloom.contract.errors import Code
from worldloom.contract.worker import ask, tell
from worldloom.families.worldplay2.memory import Memory
from worldloom.world.pose import Pose

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def workers(tiny_checkpoint):
    flags = {"model": str(tiny_checkpoint), "variant": ("fast", "ar", "bi"), "threads": 1, "cache_gib": 0.01}
    async with open_workers(flags | {"height": 64, "width": 64}) as workers:
        yield workers


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def played(workers):
    world = await World(workers, "played").open()
    await world.play(13)
    await world.close()
    return world


async def test_a_failed_allocation_is_followed_by_a_good_session(workers):
    (denoiser,) = workers.denoisers
    described, size = await ask(denoiser, m.Describe(), m.Description), {"height": 512, "width": 256}
    assert described.cache_pages == 27
    with refused(Code.OUT_OF_MEMORY, "--cache-gib"):  # The first expert's cache fits and the second's does not.
        await tell(denoiser, m.OpenDenoiser("large", 1, described.model.settings(size | {"memory_budget": 16})))
    await tell(denoiser, m.OpenDenoiser("fitting", 1, described.model.settings(size | {"memory_budget": 8})))
    assert await held(denoiser) == ("fitting",)
    await tell(denoiser, m.Close("fitting", 1))
    assert await held(denoiser) == ()


async def test_the_images_conditioning_shrinks_to_one_frame_of_each_stream(played):
    frames = [tuple(tensor.shape[1] for tensor in image.tensors) for image in played.local.images]
    assert frames == [(4, 2)] * 7 + [(2, 2)] + [(1, 2)] * 7 + [(1, 1)]
    assert played.chunks[0].record.feedback.shape == (16, 2, 2, 2)


async def test_a_restore_needs_what_is_kept_and_the_latents_that_the_compressor_reads(played):
    kept = msgspec.msgpack.decode(played.chunks[12].memory, type=Memory).kept
    whole = (0, *range(7, 13))
    assert len(kept) <= 8 and await played.plan(played.chunks[12]) == m.RestorePlan(
        tuple(sorted({*kept, *whole})), whole, 6
    )


async def test_a_short_replay_would_not_do(played):
    await tell(played.decoder, m.OpenDecoder("short", 0, played.settings, "float", 8))
    for chunk in played.chunks[8:]:
        *_, last = await tell(played.decoder, m.Decode("short", 0, chunk.record.chunk, chunk.record.latents))
    assert last.feedback != played.chunks[-1].record.feedback


async def test_features_are_recomputed_only_from_enough_latents(workers, played):
    world, records = await World(workers, "lost").open(), [chunk.record for chunk in played.chunks]
    bare = replace(records[10], features=None)
    with refused(Code.OUT_OF_ORDER, "needs its latents and those of the 6 before it"):
        await tell(world.denoiser, m.Remember("lost", 0, (records[0], *records[5:10], bare), None))
    replies = await tell(world.denoiser, m.Remember("lost", 0, (records[0], *records[4:10], bare), None))
    assert replies == [m.Features(10, records[10].features)]
    await world.close()


async def test_records_that_lack_what_the_memory_needs_are_refused(workers, played):
    world, (first, second) = await World(workers, "lacking").open(), played.chunks[:2]
    for records in ((second.record,), (replace(first.record, latents=None), second.record)):
        with refused(Code.OUT_OF_ORDER, r"records or latents of chunks \[0\]"):
            await tell(world.denoiser, m.Remember("lacking", 0, records, second.memory))
    for feedback in (None, first.record.latents):
        with refused(Code.INVALID, "feedback"):
            await tell(
                world.denoiser, m.Remember("lacking", 0, (replace(first.record, feedback=feedback),), first.memory)
            )
    with refused(Code.INVALID, "impossible memory"):
        await tell(world.denoiser, m.Remember("lacking", 0, (first.record,), second.memory))
    with refused(Code.INVALID, "the sampler needs more"):
        noise = replace(first.record.latents, shape=(1, *first.record.latents.shape))
        await tell(world.denoiser, replace(await world.generate_request(), noise=noise))
    await world.step()
    assert world.chunks[0].record == first.record
    await world.close()


@pytest.mark.parametrize(
    "memory",
    [
        Memory(),
        Memory((1, 9), (Pose(),) * 2),
        Memory((0, 8), (Pose(),) * 2),
        Memory((0, 5, 5, 9), (Pose(),) * 4),
        Memory((0, 10, 9), (Pose(),) * 3),
        Memory((0, *range(2, 10)), (Pose(),) * 9, (2,)),
        Memory((0, *range(3, 10)), (Pose(),) * 8),
        Memory((0, 9), (Pose(),)),
        Memory((0, 9), (Pose(), Pose(x=math.nan))),
        Memory((0, 9), (Pose(), Pose(x=1e200, z=-1e200))),
        Memory((0, 9), (Pose(),) * 2, (0,)),
        Memory((0, 9), (Pose(),) * 2, (4,)),
    ],
)
async def test_a_memory_that_cannot_follow_its_chunk_is_refused(played, memory):
    def plan(memory):
        return tell(played.encoder, m.PlanRestore(played.settings, 9, msgspec.msgpack.encode(memory)))

    assert await plan(Memory((0, 9), (Pose(),) * 2))
    with refused(Code.INVALID, "chunk 9 has an impossible memory"):
        await plan(memory)


@pytest.mark.parametrize("variant", ["ar", "bi"])
async def test_guided_variants_past_the_budget(workers, variant):
    chosen = {"variant": variant, "steps": 2, "chunk_length": 2, "memory_budget": 4}
    world, restored = [await World(workers, f"{variant}-{role}", **chosen).open() for role in ("first", "second")]
    await world.play(8)
    await restored.restore(world.chunks[:6])
    await restored.play(2)
    assert same_chunks(restored, world)
    await world.close()
    await restored.close()
