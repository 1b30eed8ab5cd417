"""The sliding window: its ring, its time base, and the restores that rebuild it."""

import dataclasses
import random
import resource
import statistics
import time

import pytest
import pytest_asyncio
import torch

from tests.abot.conftest import SMALL
from tests.stages.driver import World, png, same_chunks
from worldloom.cli.stages import open_workers
from worldloom.engine.cache import PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.window import WindowCache
from worldloom.families.abot.family import DEFAULTS
from worldloom.families.abot.window import first_replayed, time_base
from worldloom.local import LocalWorld
from worldloom.stage_options import StageOptions


@pytest.mark.parametrize("seed", range(20))
def test_the_cache_holds_the_first_tokens_and_the_latest(seed):
    rng, config = random.Random(seed), ExpertConfig(dim=2, heads=1, layers=1)
    pool, lasting, ring = (
        PagePool(config, 12, torch.float32, torch.device("cpu")),
        rng.randint(0, 200),
        rng.randint(1, 300),
    )
    taken = pool.allocator.take(12)
    pool.allocator.give_back(taken[:: 1 + seed % 2])  # Odd seeds get pages that are not adjacent.
    cache, expected, count = WindowCache(pool, lasting, ring), [], 0
    for turn in range(12):
        if turn and rng.random() < 0.2:
            cache.empty_ring()
            del expected[lasting:]
        new = range(count, count := count + rng.randint(1, 400) + (0 if turn else lasting))
        tokens = torch.tensor(new).float()[:, None, None].expand(-1, 1, 2)
        cache.append(0, tokens, -tokens)
        cache.advance(len(new))
        expected += new
        del expected[lasting:-ring]
        keys, values = cache.read(0, cache.length)
        assert sorted(keys[:, 0, 0].tolist()) == expected and torch.equal(values, -keys)


@pytest.mark.parametrize("window", [4, 7, 21, 100, 254, 255, 256])
def test_the_time_base_jumps_only_when_time_would_run_out(window):
    settings, base = dataclasses.replace(DEFAULTS, window=window), 0
    for chunk in range(1000):
        if 3 * chunk + 3 - base > 256:
            base = 3 * chunk + 3 - window
        assert time_base(settings, chunk) == base


def test_a_restore_replays_the_window_or_a_window_for_each_layer():
    assert 1001 - first_replayed(DEFAULTS, 30, 1000) == 6
    exact = dataclasses.replace(DEFAULTS, exact_restore=True)
    assert {chunk + 1 - first_replayed(exact, 30, chunk) for chunk in range(200, 300)} == {*range(180, 186)}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def workers(model_flags):
    async with open_workers(model_flags) as workers:
        yield workers


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize(("window", "chunks"), [(7, 23), (9, 88)])  # The longer one replays a jump of the time base.
async def test_only_an_exact_restore_goes_on_as_the_world_would_have(workers, window, chunks):
    chosen = {"window": window, "height": 32, "width": 32, "reference_size": 32}
    undisturbed = await World(workers, "undisturbed", **chosen).open()
    await undisturbed.play(chunks + 2)
    for exact in (True, False):
        restored = await World(workers, "restored", exact_restore=exact, **chosen).open()
        await restored.restore(undisturbed.chunks[:chunks])
        assert len((await restored.plan(undisturbed.chunks[chunks - 1])).chunks) <= (10 if exact else 3)
        await restored.play(2)
        assert same_chunks(restored, undisturbed) == exact


@pytest.mark.latency
@pytest.mark.timeout(1800)
def test_a_thousand_chunks_take_flat_time_and_memory(abot_checkpoint):
    """A young world takes turns with the old one's last chunks, so that both feel the same load on the machine."""
    old = LocalWorld.open(StageOptions(str(abot_checkpoint), threads=1), png(), "a forest trail", **SMALL)
    young = LocalWorld(old.call, old.settings, png(), name="young")
    seconds, peaks = {old: [], young: []}, []
    for chunk in range(1000):
        for world in (old, young) if chunk >= 880 else (old,):
            started = time.process_time()
            frames = world.step(("w", "a+left", "none")[chunk % 3], f"a forest trail on day {world.chunk // 10}")
            seconds[world].append(time.process_time() - started)
            assert frames.std() > 10
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    late, early = (statistics.median(times[-100:]) for times in seconds.values())
    print(f"\na chunk: {1e3 * early:.1f} ms young, {1e3 * late:.1f} ms old; {peaks[200]:.0f}, then {peaks[-1]:.0f} MiB")
    assert late < 1.1 * early and peaks[-1] < peaks[200] + 10
