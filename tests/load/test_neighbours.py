"""A real `worldloom serve`, with its stages in its own process, under the loads of neighbours.py."""

import asyncio
import contextlib
import itertools
import random
import re
import statistics
import sys
import time
from pathlib import Path

import pytest

from tests.cluster.chart import ROOT
from tests.end_to_end.servers import IMAGE, router
from tests.load.neighbours import LOADS, MIB, Neighbour
from tests.processes import Process
from worldloom.access.keys import editing, new_key
from worldloom.client import AsyncClient, Prompt
from worldloom_loadtest.playout import Playout

SECONDS, BUFFER_SECONDS = 30, 0.03  # the load test's default


class TwoTenants:
    def __init__(self, folder):
        made = [new_key("greedy"), new_key("modest")]
        with editing(folder / "keys.json") as keys:
            keys.keys = [entry for _, entry in made]
        (self.greedy, _), (self.modest, _) = made
        self.data = folder / "data"
        self.server = router(folder, "--keys-file", folder / "keys.json")

    def growth_and_peak(self):
        """Of resident memory since the last call, in MiB."""
        status = Path(f"/proc/{self.server.popen.pid}/status")
        peak = int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) / 1024
        status.with_name("clear_refs").write_text("5")
        before, self._resident = getattr(self, "_resident", 0), self.server.resident_bytes() / MIB
        return peak - before, peak


@contextlib.contextmanager
def started(*folders):
    sites = [TwoTenants(folder) for folder in folders]
    with contextlib.ExitStack() as stack:
        for site in sites:
            stack.callback(site.server.launch().kill)
        for site in sites:
            site.server.wait_ready()
        yield sites
    assert not any("Traceback" in site.server.log.read_text() for site in sites)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with started(tmp_path_factory.mktemp("router")) as (site,):
        yield site


async def memory_under(site, *names):
    neighbour = Neighbour(site.server.address, site.greedy, site.data)
    rounds = [await LOADS[name](neighbour) for name in names]
    site.growth_and_peak()
    await asyncio.gather(*(round_() for round_ in rounds))
    await neighbour.close()
    growth, peak = site.growth_and_peak()
    print(f"\n{', '.join(names)}: grew by {growth:.0f} MiB to {peak:.0f} MiB")
    return growth, peak


async def test_a_caller_without_a_key_costs_a_few_mib(site):
    assert (await memory_under(site, "strangers"))[0] < 10


@pytest.mark.latency
async def test_the_router_stays_under_one_and_a_half_gib(site):
    assert (await memory_under(site, "large_creates", "slow_exports", "damaged_imports"))[1] < 1536


async def walk(site):
    """Gives the percent of late frames, and the median seconds from key to frame, of a world in real time.

    Its keys change about once a second, and its prompt every other second.
    """
    late, latencies, rng = 0, [], random.Random(0)

    async def steer():
        for turn in itertools.count():
            await asyncio.sleep(rng.uniform(0.5, 1.5))
            playout.press(await stream.hold("w", ("left", "right")[turn % 2]), time.monotonic())
            if turn % 2:
                await stream.set_prompt(Prompt(event=f"it rains for the {turn}th time"))

    async with AsyncClient(site.server.address, api_key=site.modest) as client:
        session = await client.create_session(IMAGE, Prompt(scene="a sunny meadow"))
        playout, frames = Playout(session.settings.fps, BUFFER_SECONDS), SECONDS * session.settings.fps
        async with client.play(session) as stream:
            steering = asyncio.create_task(steer())
            async for packet in stream.packets(frames):
                shown = playout.frame(packet.timestamp, packet.input_sequence, time.monotonic())
                late, latencies = late + shown.late_frames, latencies + shown.latencies
            assert steering.cancel()
        await client.delete_session(session)
    return 100 * late / frames, statistics.median(latencies)


@pytest.mark.latency
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", [name for name in LOADS if name != "strangers"])
async def test_a_neighbours_load_makes_no_world_late(tmp_path_factory, name):
    late, latency, rounds = {}, {}, {}
    with started(tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")) as (first, second):
        for where, target in (("second", second), ("same", first)):
            command = [sys.executable, "-m", "tests.load.neighbours", name, target.server.address, target.greedy]
            load = Process([*command, target.data], target.data.with_name("load.log"), None, {"PYTHONPATH": str(ROOT)})
            load.ready = lambda load=load: "round" in load.log.read_text()
            try:
                load.start()
                late[where], latency[where] = await walk(first)
                assert load.running, load.log.read_text()
            finally:
                load.kill()
            rounds[where] = load.log.read_text().count("round")
        peak = first.growth_and_peak()[1]
    print(f"\n{name}, with at most {peak:.0f} MiB:")
    for where in late:
        print(f"  {where} router: {late[where]:.1f}% late, {latency[where]:.2f} s key to frame, {rounds[where]} rounds")
    assert late["same"] <= late["second"] + 1
