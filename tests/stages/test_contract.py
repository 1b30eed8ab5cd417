"""What every host of the stages must do. Each test runs in process and on real Triton servers."""

import asyncio
import contextlib
import io
import random

import numpy as np
import pytest
import pytest_asyncio
from msgspec.structs import replace
from PIL import Image

from tests.stages.driver import World, decoded, png
from worldloom.cli.stages import open_workers
from worldloom.contract import messages as m
from worldloom.contract.errors import Code, StageError
from worldloom.contract.feed import ConditioningFeed
from worldloom.contract.worker import ask, tell
from worldloom.inputs.images import MAX_IMAGE_BYTES

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["local", "triton"])
async def workers(request, tiny_checkpoint):
    flags = {"model": str(tiny_checkpoint), "stages": request.param, "threads": 1, "cache_gib": 0.01}
    async with open_workers(flags | {"height": 64, "width": 64}) as workers:
        yield workers


@pytest_asyncio.fixture(loop_scope="module")
async def world(workers):
    world = await World(workers, "world").open()
    yield world
    await world.close()


@contextlib.contextmanager
def refused(reason, match=None):
    with pytest.raises(StageError, match=match) as caught:
        yield
    assert caught.value.reason == reason


async def held(worker):
    return (await ask(worker, m.KeepAlive(), m.Status)).sessions


async def test_all_stages_describe_one_model(workers):
    stages = (*workers.encoders, *workers.denoisers, *workers.decoders)
    encoder, denoiser, decoder = [await ask(stage, m.Describe(), m.Description) for stage in stages]
    assert encoder.model == denoiser.model == decoder.model
    assert denoiser.cache_pages == 27


async def test_frames_leave_for_each_latent_frame(world):
    assert [packet.frame for packet in await world.play(2)] == list(range(29))
    *frames, low_res = await tell(world.decoder, world.last_decode)
    assert [(reply.latent_frame, len(reply.packets)) for reply in frames] == [(4, 4), (5, 4), (6, 4), (7, 4)]
    assert low_res.latents.shape == (16, 2, 2, 2)


async def test_repeats_change_nothing(workers, world):
    first = await world.step()
    *frames, _ = await tell(world.decoder, world.last_decode)
    assert [packet for reply in frames for packet in reply.packets] == first
    assert (await ask(world.denoiser, world.last_remember, m.Features)).features == world.chunks[0].record.features
    request = await world.generate_request()
    assert await tell(world.denoiser, request) == await tell(world.denoiser, request)
    plain = await World(workers, "plain").open()
    assert first + await world.step() == await plain.play(2)
    await plain.close()


async def test_worlds_do_not_affect_one_another(workers, world):
    alone = await world.play(2)
    crowd = [await World(workers, f"crowd-{seed}", seed=seed).open() for seed in (1, 42, 3)]
    other, twin, _ = await asyncio.gather(*(member.play(2) for member in crowd))
    assert twin == alone != other
    for member in crowd:
        await member.close()


async def test_epochs_fence(world):
    await world.step()
    for worker, request in ((world.denoiser, await world.generate_request()), (world.decoder, world.last_decode)):
        with refused(Code.STALE_EPOCH):
            await tell(worker, replace(request, epoch=0))
        with refused(Code.NO_STATE):
            await tell(worker, replace(request, epoch=2))
        with refused(Code.NO_STATE):
            await tell(worker, replace(request, session="unknown"))
        with refused(Code.OUT_OF_ORDER):
            await tell(worker, replace(request, chunk=5))
        await tell(worker, m.Close("world", 0))
        assert await held(worker) == ("world",)
    with refused(Code.STALE_EPOCH):
        await tell(world.denoiser, m.OpenDenoiser("world", 0, world.settings))


async def test_a_refused_request_loses_nothing(workers, world):
    first = await world.step()
    request, record = await world.generate_request(), replace(world.chunks[0].record, chunk=1)
    for wrong in (
        replace(request, actions=request.actions[1:]),
        replace(request, y=request.y * 2),
        replace(request, text=m.Tensor("float32", (1, 32), b"short")),
        m.Remember("world", 1, (record,), keep=(1,)),
        m.Remember("world", 1, (replace(record, low_res=record.latents),)),
        m.EncodeText("for another stage"),
    ):
        with refused(Code.INVALID):
            await tell(world.denoiser, wrong)
    plain = await World(workers, "plain").open()
    assert first + await world.step() == await plain.play(2)
    await plain.close()


async def test_a_failed_allocation_is_followed_by_a_good_session(workers):
    (denoiser,) = workers.denoisers
    model, size = (await ask(denoiser, m.Describe(), m.Description)).model, {"height": 512, "width": 256}
    with refused(Code.OUT_OF_MEMORY, "--cache-gib"):  # The first expert's cache fits and the second's does not.
        await tell(denoiser, m.OpenDenoiser("large", 1, model.settings(size | {"memory_budget": 16})))
    await tell(denoiser, m.OpenDenoiser("fitting", 1, model.settings(size | {"memory_budget": 8})))
    assert await held(denoiser) == ("fitting",)
    await tell(denoiser, m.Close("fitting", 1))
    assert await held(denoiser) == ()


async def test_the_largest_image_arrives_and_a_wrong_one_is_explained(workers):
    padded = png().ljust(MAX_IMAGE_BYTES, b"\0")
    assert len(await tell(workers.encoders[0], m.EncodeImage(padded, "crop", 64, 64))) == 30
    with refused(Code.INVALID, "not a JPEG, PNG or WebP"):
        await tell(workers.encoders[0], m.EncodeImage(b"GIF89a", "crop", 64, 64))


async def test_calls_cancelled_at_random_can_be_made_again(workers, world):
    plain = await World(workers, "plain").open()
    expected, moments = await plain.play(4), random.Random(0)
    await plain.close()
    packets = []
    for chunk in plain.chunks:
        request = m.Decode("world", 1, chunk.record.chunk, chunk.record.latents)
        for _ in range(3):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(tell(world.decoder, request), moments.uniform(0, 0.05))
        packets += [packet for reply in (await tell(world.decoder, request))[:-1] for packet in reply.packets]
    assert packets == expected


async def test_a_stream_can_be_joined_at_a_requested_key_frame(workers):
    world = await World(workers, "video", codec="h264").open()
    first = await world.step()
    second = await world.step(key_frame=True, first_frame=18)
    await world.close()
    assert [packet.frame for packet in first + second if packet.key_frame] == [0, 18]
    assert np.array_equal(decoded(second), decoded(first + second)[13:])


async def test_what_the_denoiser_already_has_need_not_be_sent_again(world, workers):
    await world.play(2)
    lean = await World(workers, "lean").open()
    with refused(Code.INVALID, "y needs"):
        await tell(lean.denoiser, replace(await lean.generate_request(), y=()))
    for chunk, made in enumerate(world.chunks):
        record, memory = made.record, made.memory
        request = m.Generate("lean", 1, chunk, record.actions, record.y, record.text)
        short = m.Remember(
            "lean", 1, (replace(record, y=(), latents=None, features=None, as_generated=True),), memory.kept
        )
        with refused(Code.OUT_OF_ORDER, "generated last"):
            await tell(lean.denoiser, short)
        for each in (request, replace(request, y=())):
            assert (await ask(lean.denoiser, each, m.Latents)).latents == record.latents
        assert (await ask(lean.denoiser, short, m.Features)).features == record.features
    await lean.close()


async def test_a_large_image_is_fitted_beside_other_requests_and_gives_the_same_conditioning(workers):
    Image.radial_gradient("L").resize((4000, 3000)).save(file := io.BytesIO(), "JPEG")
    encoder, request = workers.encoders[0], m.EncodeImage(file.getvalue(), "crop", 64, 64)
    assert isinstance((await tell(encoder, replace(request, may_defer=True)))[0], m.Fitting)
    at_once = await tell(encoder, request)
    assert await ConditioningFeed(encoder, request, 4).y(1) == tuple(frame.y for frame in at_once[4:8])
    with refused(Code.NO_STATE):
        await tell(encoder, replace(request, image=b"", ticket="unknown"))
    with refused(Code.INVALID, "cut short"):
        await ConditioningFeed(encoder, replace(request, image=request.image[:-5000]), 4).y(0)
