"""Workers that come and go, and what an autoscaler is told."""

import asyncio
import contextlib
import random

import pytest

from tests.router.fakes import Decoder, Denoiser, Encoder
from tests.router.harness import eventually, refused
from worldloom import v1
from worldloom.contract.messages import Generate
from worldloom.contract.roster import Member, Pool, Roster
from worldloom.router.fleet.demand import Demand, add_queue
from worldloom.telemetry.admin import Admin

KINDS = {"encoder": Encoder, "denoiser": Denoiser, "decoder": Decoder}
PLAYING, QUEUED = v1.SESSION_STATE_PLAYING, v1.SESSION_STATE_QUEUED


class Cluster:
    """A directory. It starts with an encoder and a decoder of the weights "old", and no denoiser."""

    def __init__(self, site):
        self.site, self.pools, self.members, self.workers, self.costs = site, {}, {}, {}, {}
        self._watches, self._admins = [], []
        self.add_weights("old")

    def add_weights(self, weights):
        for stage in ("encoder", "decoder"):
            self.add_pool(name := f"{stage}-{weights}", stage, weights, slots=8)
            self.start(name, name)

    def add_pool(self, name, stage="denoiser", weights="old", **labels):
        self.pools[name] = Pool(name, stage, weights, **{"slots": 1} | labels)
        self._tell()

    def start(self, name, pool):
        self.workers[name] = KINDS[self.pools[pool].stage](name, self.pools[pool].weights)
        self.members[name] = (pool, False)
        self._tell()

    def terminate(self, name):
        self.members[name] = (self.members[name][0], True)
        self._tell()

    def remove(self, name):
        self.workers[name].kill()
        del self.members[name]
        self._tell()

    async def router(self, **options):
        self._admins.append(Admin())
        return await self.site.router(directory=self, admin=self._admins[-1], **options)

    async def wants(self, **workers):
        """Until every router asks for so many."""

        async def agreed():
            answers = [(await admin.demand())["pools"] for admin in self._admins]
            return all({pool: answer[pool]["workers"] for pool in workers} == workers for answer in answers)

        await eventually(agreed)

    async def rosters(self):
        self._watches.append(changed := asyncio.Event())
        while True:
            changed.clear()
            members = (Member(name, name, self.pools[pool], going) for name, (pool, going) in self.members.items())
            yield Roster(tuple(self.pools.values()), tuple(members))
            await changed.wait()

    def connect(self, member):
        return contextlib.nullcontext(self.workers[member.name])

    async def rank(self, costs):
        self.costs = costs

    def _tell(self):
        for changed in self._watches:
            changed.set()


@pytest.fixture
def cluster(site):
    return Cluster(site)


async def attached(api, state):
    name = await api.create()
    await (stream := api.play(name)).until_state(state)
    return name, stream


async def test_a_queued_world_wakes_a_sleeping_pool_and_counts_once(cluster):
    cluster.add_pool("main", min_workers=0, spare_slots=1)
    doors = [await cluster.router(), await cluster.router()]
    await cluster.wants(main=0)
    streams = [(await attached(door, QUEUED))[1] for door in doors]
    await cluster.wants(main=3)
    for number, stream in enumerate(streams):
        cluster.start(f"main-{number}", "main")
        await stream.until_state(PLAYING)
        await cluster.wants(main=3)
    for stream in streams:
        assert (await stream.send_steps([0]).finish()).frames
    await cluster.wants(main=0)


async def test_a_terminating_workers_world_moves_first_and_the_empty_one_costs_least(cluster):
    cluster.add_pool("main")
    cluster.start("a", "main"), cluster.start("b", "main")
    api = await cluster.router()
    expected = await api.undisturbed(8)
    name, stream = await attached(api, PLAYING)
    await stream.send_steps(range(4)).until_chunk(3)
    await eventually(lambda: cluster.costs.get("a", 0) > cluster.costs.get("b", 0))
    cluster.terminate("a")
    await eventually(lambda: not cluster.workers["a"].states)
    assert "workers/b" in await api.holders(name)
    await cluster.wants(main=1)
    cluster.remove("a")
    await stream.send_steps(range(4, 8)).finish()
    assert stream.frames == expected and v1.SESSION_STATE_RECOVERING not in stream.states


async def test_on_a_full_fleet_a_rollout_puts_the_world_first_in_a_full_queue(cluster):
    cluster.add_pool("main")
    cluster.start("a", "main")
    api = await cluster.router(max_queue=1)
    expected = await api.undisturbed(8)
    name, stream = await attached(api, PLAYING)
    _, newcomer = await attached(api, QUEUED)
    cluster.terminate("a")
    await stream.send_steps(range(4)).until_chunk(3)
    cluster.remove("a")
    assert (await stream.send_steps(range(4, 8)).until_state(QUEUED)).queue_position == 1
    assert await api.holders(name) == []
    await newcomer.until("state", lambda change: change.queue_position == 2)
    await cluster.wants(main=2)
    cluster.start("b", "main")
    assert (await stream.finish()).frames == expected
    await newcomer.until_state(PLAYING)


async def test_new_weights_roll_out_beside_old_ones(cluster):
    cluster.add_pool("first", default_weights=True, min_workers=0)
    cluster.start("a", "first")
    api = await cluster.router()
    await api.run(old := await api.create(), [0])
    cluster.remove("a")
    cluster.add_weights("new"), cluster.add_pool("second", weights="new", default_weights=True)
    cluster.add_pool("first", min_workers=0), cluster.start("b", "second")
    api = await cluster.router()  # which has never met a denoiser with the old weights
    assert await api.undisturbed(1) and cluster.workers["b"].count(Generate) == 1
    await (stream := api.play(old)).until_state(QUEUED)
    await cluster.wants(first=1, second=0)
    del cluster.pools["first"]
    cluster.start("c", "second")
    with refused("NO_MATCHING_WORKER"):
        await stream.until(None)


async def test_a_cordon_keeps_worlds_and_asks_for_another_worker(cluster):
    cluster.add_pool("main", slots=2)
    cluster.start("a", "main")
    api, operator = await cluster.router(), await cluster.router()
    name, playing = await attached(api, PLAYING)
    assert (await operator.call("CordonWorker", name="workers/a")).cordoned
    _, waiting = await attached(api, QUEUED)
    await cluster.wants(main=2)
    await playing.send_steps([0]).until_chunk(0)
    assert "workers/a" in await api.holders(name)
    await operator.call("UncordonWorker", name="workers/a")
    await waiting.until_state(PLAYING)


async def test_stopped_admission_refuses_only_worlds_that_have_not_started(site):
    api, operator = await site.router(), await site.router()
    name, _ = await attached(api, PLAYING)
    await operator.call("UpdateAdmission", admission=v1.Admission(stopped=True))
    assert (await api.call("GetAdmission")).stopped
    with refused("ADMISSION_STOPPED"):
        await api.undisturbed(1)
    assert await operator.run(name, [0])  # as after a router's restart
    await operator.call("UpdateAdmission", admission=v1.Admission())
    assert await api.undisturbed(1)


@pytest.mark.parametrize("seed", range(3))
async def test_pods_replaced_at_random_change_no_frame(cluster, seed):
    cluster.add_pool("main")
    cluster.start("pod-0", "main")
    api, rng = await cluster.router(), random.Random(seed)
    expected = await api.undisturbed(30)
    _, stream = await attached(api, PLAYING)
    for number in range(10):
        stream.send_steps(range(3 * number, 3 * number + 3))
        changes = [(cluster.terminate, f"pod-{number}")] * rng.randrange(2) + [(cluster.remove, f"pod-{number}")]
        changes.insert(rng.randint(0, len(changes)), (cluster.start, f"pod-{number + 1}", "main"))
        for change, *arguments in changes:
            await asyncio.sleep(rng.uniform(0, 0.03))
            change(*arguments)
        await stream.until_chunk(3 * number + 2)
    assert stream.frames == expected


def test_the_queue_overflows_from_the_preferred_pool_to_the_next():
    b200 = Demand(Pool("b200", "denoiser", max_workers=2, priority=1), slots_per_worker=2, playing=3)
    h20 = Demand(Pool("h20", "denoiser", max_workers=2), slots_per_worker=1)
    add_queue([h20, b200], [{"b200": 1, "h20": 1}] * 4 + [{}])
    assert (b200.queued, h20.queued) == (2, 2)  # The last fits nowhere, and shows where it is wanted most.
    assert (b200.workers, h20.workers) == (3, 2)


def test_a_pool_of_unknown_speed_is_asked_for_one_worker():
    assert Demand(Pool("main", "denoiser"), slots_per_worker=None, queued=9).workers == 1
