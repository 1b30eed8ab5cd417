"""What the stages must do for every family and on every host. Each test runs in process and on real Triton servers.

To run them on your own family: make family-test MODEL=NAME
"""

import asyncio
import contextlib
import dataclasses
import io
import math
import random

import numpy as np
import pytest
import pytest_asyncio
from msgspec.structs import replace
from PIL import Image

from tests.stages.driver import World, decoded, held, packets_of, png, refused
from worldloom.cli.stages import open_workers
from worldloom.contract import messages as m
from worldloom.contract.errors import Code
from worldloom.contract.feed import ConditioningFeed
from worldloom.contract.worker import ask, tell
from worldloom.inputs.limits import MAX_IMAGE_BYTES
from worldloom.world.action import Action
from worldloom.world.clock import FrameClock

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["local", "triton"])
async def workers(request, model_flags):
    async with open_workers(model_flags | {"stages": request.param}) as workers:
        yield workers


@pytest_asyncio.fixture(loop_scope="module")
async def world(workers):
    world = await World(workers, "world").open()
    yield world
    await world.close()


async def test_all_stages_describe_one_model(workers, world):
    stages = (*workers.encoders, *workers.denoisers, *workers.decoders)
    encoder, denoiser, decoder = [await ask(stage, m.Describe(), m.Description) for stage in stages]
    assert encoder.model == denoiser.model == decoder.model
    assert denoiser.cache_pages >= denoiser.model.cost(world.settings).cache_pages(world.settings)


async def test_frames_leave_for_each_latent_frame(world):
    length, geometry = world.settings.chunk_length, world.settings.geometry
    packets = await world.play(2)
    assert [packet.frame for packet in packets] == list(range(geometry.frames(2 * length)))
    assert decoded(packets).shape[1:] == (world.settings.height, world.settings.width, 3)
    replies = await tell(world.decoder, world.sent[m.Decode])
    assert [(reply.latent_frame, len(reply.packets)) for reply in replies if isinstance(reply, m.Frames)] == [
        (latent, geometry.frames_per_latent) for latent in range(length, 2 * length)
    ]
    assert [type(reply) for reply in replies].count(m.Feedback) == len(replies) - length == world.model.decoder_feedback


async def test_a_revision_keeps_what_was_shown_and_parts_decode_as_the_whole_does(workers, world):
    length = world.settings.chunk_length
    if world.model.revisions == "unsupported" or length == 1:
        return  # The model is not steered inside a chunk.
    twin = await World(workers, "twin").open()
    await asyncio.gather(world.step(), twin.step())
    request = await world.generate_request()
    first = (await ask(world.denoiser, request, m.Latents)).latents
    turned = (request.actions[0], *(dataclasses.replace(each, yaw=each.yaw + 12) for each in request.actions[1:]))
    with refused(Code.INVALID):
        await tell(world.denoiser, replace(request, actions=turned[::-1], shown=1))
    revision = replace(request, actions=turned, shown=1)
    second, again = [(await ask(world.denoiser, revision, m.Latents)).latents for _ in range(2)]
    before, after = (np.frombuffer(each.data, np.uint8).reshape(*each.shape[:2], -1) for each in (first, second))
    assert second == again and (before == after).all((0, 2)).tolist() == [True] + [False] * (length - 1)

    def decode(name, latents, actions, **part):
        sound = m.Soundscape(0, world.chunks[0].record.actions + actions, ((0.5,), (0.5,)), ())
        return tell(world.decoder, m.Decode(name, 0, 1, latents, sound=sound, **part))

    parts = await decode("world", first, request.actions, stop=1)
    with refused(Code.OUT_OF_ORDER):
        await decode("world", second, turned, start=2)
    assert parts + await decode("world", second, turned, start=1) == await decode("twin", second, turned)
    await twin.close()


async def test_repeats_change_nothing(workers, world):
    first = await world.step()
    assert packets_of(await tell(world.decoder, world.sent[m.Decode])) == first
    features = world.chunks[0].record.features
    assert await tell(world.denoiser, world.sent[m.Remember]) == ([m.Features(0, features)] if features else [])
    request = await world.generate_request()
    assert await tell(world.denoiser, request) == await tell(world.denoiser, request)
    plain = await World(workers, "plain").open()
    assert first + await world.step() == await plain.play(2)
    await plain.close()


async def test_worlds_do_not_affect_one_another(workers, world):
    alone = await world.play(2)
    crowd = [await World(workers, f"crowd-{seed}", seed=world.settings.seed + seed).open() for seed in (1, 0, 3)]
    other, twin, _ = await asyncio.gather(*(member.play(2) for member in crowd))
    assert twin == alone != other
    for member in crowd:
        await member.close()


async def test_epochs_fence(world):
    await world.step()
    for worker, request in ((world.denoiser, await world.generate_request()), (world.decoder, world.sent[m.Decode])):
        with refused(Code.STALE_EPOCH):
            await tell(worker, replace(request, epoch=-1))
        with refused(Code.NO_STATE):
            await tell(worker, replace(request, epoch=2))
        with refused(Code.NO_STATE):
            await tell(worker, replace(request, session="unknown"))
        with refused(Code.OUT_OF_ORDER):
            await tell(worker, replace(request, chunk=5))
        await tell(worker, m.Close("world", -1))
        assert await held(worker) == ("world",)
    with refused(Code.STALE_EPOCH):
        await tell(world.denoiser, m.OpenDenoiser("world", -1, world.settings))


async def test_a_refused_request_loses_nothing(workers, world):
    first = await world.step()
    request, record = await world.generate_request(), replace(world.chunks[0].record, chunk=1)
    for wrong in (
        replace(request, actions=request.actions[1:]),
        replace(request, actions=(Action(yaw=math.nan),) * len(request.actions)),
        replace(request, image=m.Conditioning((*request.image.tensors, request.text))),
        replace(request, text=replace(request.text, data=b"short")),
        replace(request, noise=request.text),
        m.Remember("world", 0, (record,), b"\xc1"),
        m.Remember("world", 0, (replace(record, latents=request.text),), None),
        m.EncodeText("for another stage"),
    ):
        with refused(Code.INVALID):
            await tell(world.denoiser, wrong)
    plain = await World(workers, "plain").open()
    assert first + await world.step() == await plain.play(2)
    await plain.close()


async def test_a_full_pool_refuses_one_more_world_and_takes_it_when_another_has_gone(world):
    pages = world.model.cost(world.settings).cache_pages(world.settings, endless=False)
    if not pages:
        return  # The model has no paged cache.
    count = (await ask(world.denoiser, m.Describe(), m.Description)).cache_pages // pages
    *fitting, extra = (replace(world.sent[m.OpenDenoiser], session=str(index)) for index in range(count))
    for index, request in enumerate(fitting):
        await tell(world.denoiser, request)
        if index % 20 == 0:  # Small worlds are so many that the first would expire.
            await tell(world.denoiser, m.KeepAlive(await held(world.denoiser)))
    with refused(Code.OUT_OF_MEMORY, "--cache-gib"):
        await tell(world.denoiser, extra)
    await world.close()
    await tell(world.denoiser, extra)
    for request in (*fitting, extra):
        await tell(world.denoiser, m.Close(request.session, 0))
    assert await held(world.denoiser) == ()


async def test_every_stage_plans_a_restore_and_refuses_a_memory_that_is_noise(world):
    await world.play(2)
    request, dice = m.PlanRestore(world.settings, 1, world.chunks[1].memory), random.Random(0)
    noise = [b"", b"\x91" * 100_000, b"\x81\xa1\xff\x00", b"\x81\xa1x" + b"\x91" * 100_000, dice.randbytes(2**20)]
    plan = await world.plan(world.chunks[1])
    assert plan.chunks[-1] == plan.with_latents[-1] == 1 and set(plan.with_latents) <= set(plan.chunks) <= {0, 1}
    for worker in (world.encoder, world.denoiser, world.decoder):
        assert await tell(worker, request) == [plan]
        for wrong in (replace(request, chunk=-1), *(replace(request, memory=memory) for memory in noise)):
            with refused(Code.INVALID, "impossible memory"):
                await tell(worker, wrong)


async def test_a_cut_starts_a_new_stream_and_keeps_the_clock_and_the_sound(workers):
    world = await World(workers, "cut").open()
    first, settings = await world.step(), world.settings
    scape = m.Soundscape(0, (Action(forward=1),) * 2 * settings.chunk_length, ((1.0,),) * 2, ())
    request = replace(world.sent[m.Decode], chunk=1, cut=True, sound=scape)
    second = packets_of(await tell(world.decoder, request))
    await world.close()
    assert [packet.frame for packet in first + second] == list(range(settings.first_frame(2)))
    frames = decoded(first + second)
    assert np.array_equal(frames[-len(first) :], frames[: len(first)])
    assert (frames[len(first) : -len(first)] == frames[0]).all()
    sound = [FrameClock(settings, settings.fps).sound_packets(packet.frame) for packet in second]
    assert [len(packet.sound) for packet in second] == list(map(len, sound))


async def test_the_largest_image_arrives_and_a_wrong_one_is_explained(world):
    padded = png().ljust(MAX_IMAGE_BYTES, b"\0")
    assert await tell(world.encoder, m.EncodeImage(padded, "crop", world.settings)) == world.local.images
    with refused(Code.INVALID, "not a JPEG, PNG or WebP"):
        await tell(world.encoder, m.EncodeImage(b"GIF89a", "crop", world.settings))


async def test_calls_cancelled_at_random_can_be_made_again(workers, world):
    plain = await World(workers, "plain").open()
    expected, moments = await plain.play(4), random.Random(0)
    await plain.close()
    packets = []
    for chunk in plain.chunks:
        request = m.Decode("world", 0, chunk.record.chunk, chunk.record.latents)
        for _ in range(3):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(tell(world.decoder, request), moments.uniform(0, 0.05))
        packets += packets_of(await tell(world.decoder, request))
    assert packets == expected


async def test_a_stream_can_be_joined_at_a_requested_key_frame(workers):
    world = await World(workers, "video", codec="h264").open()
    first = await world.step()
    joined = (len(first) + world.settings.first_frame(2)) // 2
    second = await world.step(key_frame=True, first_frame=joined)
    await world.close()
    assert [packet.frame for packet in first + second if packet.key_frame] == [0, joined]
    assert np.array_equal(decoded(second), decoded(first + second)[len(first) :])


async def test_what_the_denoiser_already_has_need_not_be_sent_again(world, workers):
    await world.play(2)
    lean = await World(workers, "lean").open()
    for missing, words in (({"image": None}, "no image yet"), ({"text": None}, "no prompt yet")):
        with refused(Code.INVALID, words):
            await tell(lean.denoiser, replace(await lean.generate_request(), **missing))
    for record, memory, _ in world.chunks:
        request = m.Generate("lean", 0, record.chunk, record.actions, record.image, record.text)
        short = m.Record(record.chunk, record.actions, feedback=record.feedback, as_generated=True)
        with refused(Code.OUT_OF_ORDER, "generated last"):
            await tell(lean.denoiser, m.Remember("lean", 0, (short,), memory))
        for each in (request, replace(request, image=None, text=None)):
            assert await tell(lean.denoiser, each) == [m.Latents(record.latents, memory)]
        replies = await tell(lean.denoiser, m.Remember("lean", 0, (short,), memory))
        assert replies == ([m.Features(record.chunk, record.features)] if record.features else [])
    await lean.close()


async def test_a_large_image_is_fitted_beside_other_requests_and_gives_the_same_conditioning(world):
    Image.radial_gradient("L").resize((4000, 3000)).save(file := io.BytesIO(), "JPEG")
    encoder, request = world.encoder, m.EncodeImage(file.getvalue(), "crop", world.settings)
    assert isinstance((await tell(encoder, replace(request, may_defer=True)))[0], m.Fitting)
    at_once = await tell(encoder, request)
    assert await ConditioningFeed(encoder, request).of(len(at_once)) == at_once[-1]
    with refused(Code.NO_STATE):
        await tell(encoder, replace(request, image=b"", ticket="unknown"))
    with refused(Code.INVALID, "cut short"):
        await ConditioningFeed(encoder, replace(request, image=request.image[:-5000])).of(0)
