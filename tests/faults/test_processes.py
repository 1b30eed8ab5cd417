"""Processes that are still there but of no use. Each world must end as if nothing had happened."""

import asyncio
import contextlib
import dataclasses
import os
import signal

import pytest
from tritonclient.grpc.aio import InferenceServerClient

from tests.faults.deployment import STATE_TTL
from tests.faults.players import MIN_PSNR, new_world, stepping, worst_psnr
from worldloom.client import CapacityError
from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Close, KeepAlive, OpenDenoiser
from worldloom.contract.worker import tell
from worldloom.hosting.triton.client import triton_worker


@pytest.mark.parametrize("seconds", [STATE_TTL + 2, pytest.param(90, marks=pytest.mark.soak)])
async def test_a_pause_longer_than_a_stage_keeps_a_silent_session(site, reference, seconds):
    client = await site.start()
    async with stepping(client, await new_world(client)) as player:
        await player.play(6)
        await client.pause_session(player.session)
        await player.send(3)
        await asyncio.sleep(seconds)
        assert player.told("paused") and (await client.get_session(player.session)).chunk_count == 6
        await client.resume_session(player.session)
        await player.receive()
    assert worst_psnr(player.frames, await reference(client)) >= MIN_PSNR


@pytest.mark.parametrize(
    "kind", ["denoiser", *(pytest.param(k, marks=pytest.mark.soak) for k in ("decoder", "router"))]
)
async def test_a_frozen_process_is_left_and_does_no_harm_when_it_wakes(site, reference, kind):
    site.add_router(None, "--stage-timeout", 2)
    if kind == "router":
        site.add_router()
    client = await site.start()
    async with stepping(client, await new_world(client)) as player:
        await player.play(5)
        frozen = await site.serving(kind, player.session)
        frozen.signal_all(signal.SIGSTOP)
        await player.play(3)
        assert player.told("reconnecting" if kind == "router" else "recovering")
        await player.send(4)
        await site.heal()
        await player.receive()
    assert worst_psnr(player.frames, await reference(client)) >= MIN_PSNR
    await client.delete_session(player.session)
    await site.until_workers(lambda workers: not any(worker.state_count or worker.sessions for worker in workers))


async def test_a_dead_model_process_that_triton_calls_ready(site, reference):
    client = await site.start()
    expected = await reference(client)
    async with stepping(client, await new_world(client)) as player:
        await player.play(6)
        stage = await site.serving("decoder", player.session)
        supervisor, _triton, model = stage.pids()
        os.kill(supervisor, signal.SIGSTOP)  # or it would replace Triton before the router had to cope
        os.kill(model, signal.SIGKILL)
        await player.play(3)
        async with InferenceServerClient(stage.address) as triton:
            assert await triton.is_model_ready("decoder")
        await site.until_workers(
            lambda workers: [w.name for w in workers if not w.healthy] == [f"workers/{stage.address}"]
        )
    assert player.told("recovering") and worst_psnr(player.frames, expected) >= MIN_PSNR


@contextlib.asynccontextmanager
async def cache_taken(stage, settings):
    """By sessions that no router knows of."""
    async with triton_worker("denoiser", stage.address, None) as worker:
        names = []
        for large in (dataclasses.replace(settings, memory_budget=250), settings):
            with pytest.raises(StageError) as refusal:
                while True:
                    await tell(worker, OpenDenoiser(name := f"squatter-{len(names)}", 1, large))
                    names.append(name)
                    await tell(worker, KeepAlive(tuple(names)))
            assert refusal.value.reason is Code.OUT_OF_MEMORY

        async def keep():
            while True:
                await tell(worker, KeepAlive(tuple(names)))
                await asyncio.sleep(0.5)

        keeper = asyncio.create_task(keep())
        yield
        keeper.cancel()
        for name in names:
            await tell(worker, Close(name, 1))


async def test_a_failed_allocation_is_followed_by_a_good_session(site, reference):
    client = await site.start()
    expected, refused = await reference(client), await new_world(client, budget=24)
    await site.until_workers(lambda workers: not any(worker.state_count for worker in workers))
    first, second = (stage for stage in site.stages if stage.name == "denoiser")
    async with cache_taken(first, refused.settings), cache_taken(second, refused.settings):
        with pytest.raises(CapacityError) as refusal:
            async with stepping(client, refused) as player:
                await player.play(1)
    assert refusal.value.reason == "OUT_OF_MEMORY" and refusal.value.retry_after
    await site.until_workers(lambda workers: not any(worker.state_count or worker.sessions for worker in workers))
    for session, chunks in [(await new_world(client), 6), (refused, 2)]:
        async with stepping(client, session) as player:
            await player.play(chunks)
        assert worst_psnr(player.frames, expected) >= MIN_PSNR
