"""How fast the router expects a world to play, and what it says of its workers."""

import dataclasses
import logging

import pytest

from tests.router.fakes import DEFAULTS, Decoder, Denoiser, Encoder
from tests.router.harness import eventually
from tests.router.test_pools import Cluster
from worldloom import v1
from worldloom.contract.messages import StageRuntime
from worldloom.contract.worker import Workers
from worldloom.journal.types import Start
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.options import RouterOptions
from worldloom.world.prompt import WorldPrompt

CHUNK = DEFAULTS.chunk_seconds


async def fleet_of(denoisers, decoders):
    """Workers that each take so many seconds for a second of video."""

    def workers(kind, shares):
        made = tuple(kind(f"{kind.__name__}-{number}") for number in range(len(shares)))
        for worker, share in zip(made, shares, strict=True):
            worker.chunk_seconds = share * CHUNK
        return made

    every = Workers(workers(Encoder, [0]), workers(Denoiser, denoisers), workers(Decoder, decoders))
    fleet = Fleet(every, RouterOptions())
    for worker in fleet.workers:
        await worker.probe()
    fleet.refresh()
    return fleet


def start(fingerprint="weights-1", **settings):
    chosen = dataclasses.replace(DEFAULTS, **settings)
    return Start("toy", fingerprint, chosen, WorldPrompt(text="a lake"), "crop", "real_time", "h264")


async def test_stages_that_keep_up_alone_are_reported_as_too_slow_together(caplog):
    fleet = await fleet_of([0.9], [0.7])
    assert fleet.real_time_factor(start()) == pytest.approx(1.6)
    (warning,) = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert warning.startswith("toy needs 1.60 s for a second of video: 0.90 s to denoise and compact, and 0.70 s")


async def test_a_worlds_own_settings_count():
    fleet = await fleet_of([0.4], [0.2])
    assert fleet.real_time_factor(start(fps=DEFAULTS.fps // 2)) == pytest.approx(0.3)
    assert fleet.real_time_factor(start(width=2 * DEFAULTS.width)) == pytest.approx(0.4 * 2 * 1.5 + 0.2 * 2)


async def test_the_slowest_worker_that_takes_worlds_counts():
    fleet = await fleet_of([0.4, 1.5], [0.2])
    assert fleet.real_time_factor(start()) == pytest.approx(1.7)
    next(worker for worker in fleet.workers if worker.name == "Denoiser-1").cordoned = True
    assert fleet.real_time_factor(start()) == pytest.approx(0.6)


async def test_it_is_unknown_for_other_weights_or_a_stage_that_was_not_timed():
    assert (await fleet_of([0.4], [0.2])).real_time_factor(start("other")) == 0
    assert (await fleet_of([0], [0.2])).real_time_factor(start()) == 0


async def test_a_sleeping_pool_keeps_the_default_budget_that_fits_it(site):
    cluster = Cluster(site)
    cluster.add_pool("main", min_workers=0)
    cluster.start("a", "main")
    model = cluster.workers["a"].model
    model.variants["fast"] = dataclasses.replace(
        model.variants["fast"], defaults=dataclasses.replace(DEFAULTS, memory_budget=5)
    )
    api = await cluster.router()
    await api.undisturbed(1)
    cluster.remove("a")

    async def asleep():
        return len((await api.call("ListWorkers")).workers) == 2

    await eventually(asleep)
    assert (await api.get(await api.create())).settings.memory_budget == 5


async def test_list_workers_gives_each_ones_runtime_and_time(site):
    site.denoisers[0].runtime = StageRuntime("cuda:0 NVIDIA B200", 4, "torch", "fp8", "cudnn")
    site.denoisers[0].chunk_seconds = 0.9 * CHUNK
    api = await site.router()
    workers = {worker.name: worker for worker in (await api.call("ListWorkers")).workers}
    new, old = workers["workers/denoiser-0"], workers["workers/denoiser-1"]
    assert [value for _, value in new.runtime.ListFields()] == [
        "denoiser", "cuda:0 NVIDIA B200", 4, "torch", "cudnn", "fp8"
    ]  # fmt: skip
    assert new.real_time_factor == pytest.approx(0.9)
    assert not old.HasField("runtime")


async def test_list_models_and_a_session_give_the_sum(site):
    for denoiser, decoder in zip(site.denoisers, site.decoders, strict=True):
        denoiser.chunk_seconds, decoder.chunk_seconds = 0.9 * CHUNK, 0.7 * CHUNK
    api = await site.router()
    (model,) = (await api.call("ListModels")).models
    session = await api.get(await api.create(v1.MODE_REAL_TIME))
    assert (model.real_time_factor, session.real_time_factor) == pytest.approx((1.6, 1.6))
