"""Workers and journals that fail, and drains. tests/faults does the like to real processes."""

import asyncio
import random

import pytest

from tests.journal.samples import kept
from tests.router.fakes import model
from tests.router.harness import eventually, first_frame, refused
from worldloom import v1
from worldloom.contract import messages
from worldloom.contract.errors import Code, StageError
from worldloom.journal.errors import Corrupt, Full, Unavailable


def id_of(name):
    return name.split("/")[1]


@pytest.mark.parametrize("seed", range(3))
async def test_workers_that_die_at_random_moments_change_no_frame(api, site, seed):
    wanted = await api.undisturbed(20)
    dice, loop, deaths = random.Random(seed), asyncio.get_running_loop(), []

    def perhaps_kill(worker, message):
        if worker.alive and len(deaths) < 15 and not isinstance(message, messages.KeepAlive) and dice.random() < 0.04:
            deaths.append(worker.name)
            worker.kill()
            loop.call_later(dice.choice([0, 0.05]), setattr, worker, "alive", True)

    for worker in (*site.encoders, *site.denoisers, *site.decoders):
        worker.before = worker.after_reply = lambda message, worker=worker: perhaps_kill(worker, message)
    stream = await api.play(await api.create()).send_steps(range(20)).finish()
    assert stream.frames == wanted
    assert len(stream.of("input_ack")) == 20
    assert len(deaths) > 3 and v1.SESSION_STATE_RECOVERING in stream.states
    await eventually(lambda: site.states_held == 0)


async def test_a_decoder_that_dies_within_a_chunk_is_followed_by_a_key_frame(api, site):
    dying = site.decoders[0]
    dying.after_reply = lambda reply: isinstance(reply, messages.Frames) and reply.latent_frame == 21 and dying.kill()
    stream = await api.play(await api.create()).send_steps(range(7)).finish()
    assert [packet.frame for packet in stream.of("video") if packet.key_frame] == [0, 21 * 4 + 1]
    assert site.denoisers[0].count(messages.OpenDenoiser) == 1
    assert stream.frames == await api.undisturbed(7)


async def test_a_hung_worker_is_left_and_cleaned_up_when_it_wakes(site):
    api = await site.router(stage_timeout=0.3)
    stream = api.play(name := await api.create()).send_steps(range(3))
    await stream.until_chunk(2)
    (hung,) = [worker for worker in site.denoisers if f"workers/{worker.name}" in await api.holders(name)]
    hung.awake.clear()
    await stream.send_steps(range(3, 6)).finish()
    assert v1.SESSION_STATE_RECOVERING in stream.states
    hung.awake.set()
    await eventually(lambda: site.states_held == 0)
    assert stream.frames == await api.undisturbed(6)


@pytest.mark.parametrize("stage", ["encoders", "denoisers", "decoders"])
async def test_a_world_waits_for_its_only_worker(site, stage):
    api = await site.router(spares=False)
    stream = api.play(await api.create()).send_steps(range(2))
    await stream.until_chunk(1)
    (worker, _) = getattr(site, stage)
    worker.kill()
    await stream.send_steps(range(2, 4)).until_state(v1.SESSION_STATE_RECOVERING)
    probes = []
    worker.before = probes.append
    await eventually(lambda: len(probes) >= 3)
    worker.alive = True
    assert (await stream.finish()).frames == await api.undisturbed(4)
    assert stream.states[-1] == v1.SESSION_STATE_PLAYING and len(stream.states) < 8


async def test_a_world_that_cannot_be_allocated_is_refused_and_the_next_one_plays(api, site):
    def refuse(request):
        if isinstance(request, messages.Generate):
            raise StageError(Code.OUT_OF_MEMORY, "no memory")

    for worker in site.denoisers:
        worker.before = refuse
    with refused("OUT_OF_MEMORY"):
        await api.run(name := await api.create(), range(2))
    assert await api.holders(name) == []
    site.denoisers[1].before = lambda request: None
    assert len(await api.run(name, range(2))) == first_frame(2)


async def test_a_world_resumes_only_on_its_own_weights(api, site):
    await api.run(name := await api.create(), range(2))
    await api.stop()
    for worker in (*site.encoders, *site.denoisers, *site.decoders):
        worker.model = model("weights-2")
    with refused("NO_MATCHING_WORKER", "weights-1"):
        await (await site.router()).run(name, [2])
    for worker in (site.encoders[1], site.denoisers[1], site.decoders[1]):
        worker.model = model()
    assert len(await (await site.router()).run(name, [2])) == 16
    assert site.denoisers[1].count(messages.Generate) == 1


@pytest.mark.parametrize("error", [Unavailable("away"), Full("full")])
async def test_no_frame_leaves_before_its_commit(api, site, monkeypatch, error):
    stream = api.play(name := await api.create()).send_steps(range(1))
    await stream.until("chunk")
    commit, attempts = site.journal.records.commit, []

    async def failing(*arguments):
        attempts.append(arguments)
        if isinstance(error, Unavailable):  # it went through, and the answer was lost
            await commit(*arguments)
        raise error

    monkeypatch.setattr(site.journal.records, "commit", failing)
    await stream.send_steps([1]).until_state(v1.SESSION_STATE_RECOVERING)
    await eventually(lambda: len(attempts) > 2)
    await stream.until("heartbeat")
    assert (len(stream.frames), len(stream.of("input_ack"))) == (first_frame(1), 1)
    monkeypatch.undo()
    assert (await stream.finish()).frames == await api.undisturbed(2)
    assert (await api.get(name)).chunk_count == 2


async def test_lost_derived_parts_are_computed_again(api, site, monkeypatch):
    frames = await api.run(name := await api.create(), range(30))
    (last,) = await site.journal.records.chunks(id_of(name), [29])
    derived, lost = site.journal.records.derived, {0, kept(last)[2], 25, 26, 29}

    async def losing(world, chunk):
        return None if chunk in lost else await derived(world, chunk)

    monkeypatch.setattr(site.journal.records, "derived", losing)
    assert frames + await api.run(name, [30]) == await api.undisturbed(31)


async def test_a_damaged_record_is_named_with_its_cure(api, site, monkeypatch):
    await api.run(name := await api.create(), range(5))
    latents = site.journal.records.latents

    async def damaged(world, chunk):
        if chunk == 3:
            raise Corrupt("checksum", chunk)
        return await latents(world, chunk)

    monkeypatch.setattr(site.journal.records, "latents", damaged)
    with refused("CORRUPT_RECORD", "at most 3"):
        await api.run(name, [5])
    await api.call("RewindSession", name=name, chunk_count=3)
    assert len(await api.run(name, [3])) == 16


async def test_a_drain_restores_on_the_target_while_play_goes_on(api, site):
    wanted, operator = await api.undisturbed(16), await site.router()
    stream = api.play(name := await api.create()).send_steps(range(10))
    await stream.until_chunk(9)
    gate = asyncio.Event()
    site.denoisers[1].before = lambda r: (
        isinstance(r, messages.OpenDenoiser) and setattr(site.denoisers[1], "awake", gate)
    )
    for worker in await api.holders(name):
        assert (await operator.call("DrainWorker", name=worker)).draining
    await eventually(lambda: site.denoisers[1].awake is gate)
    await stream.send_steps(range(10, 14)).until_chunk(13)
    gate.set()

    async def moved():
        return await api.holders(name) == ["workers/denoiser-1", "workers/decoder-1"]

    await eventually(moved)
    await eventually(lambda: not site.denoisers[0].states and not site.decoders[0].states)
    assert (await stream.send_steps(range(14, 16)).finish()).frames == wanted
    assert v1.SESSION_STATE_RECOVERING not in stream.states
    assert [packet.frame for packet in stream.of("video") if packet.key_frame] == [0, first_frame(14)]


async def test_a_world_with_nowhere_to_go_stays_on_a_draining_worker(site):
    api = await site.router(spares=False)
    stream = api.play(await api.create()).send_steps(range(1))
    await stream.until("chunk")
    await api.call("DrainWorker", name="workers/denoiser-0")
    newcomer = api.play(await api.create()).send_steps(range(1))
    await newcomer.until_state(v1.SESSION_STATE_QUEUED)
    await stream.send_steps([1]).until_chunk(1)
    await api.call("UndrainWorker", name="workers/denoiser-0")
    await newcomer.until("chunk")
    with refused("WORKER_NOT_FOUND"):
        await api.call("DrainWorker", name="workers/nobody")


async def test_a_stopping_router_hands_its_worlds_over_with_their_slots(site):
    old, new = await site.router(spares=False, slots=1), await site.router(spares=False, slots=1)
    stream = old.play(name := await old.create(v1.MODE_REAL_TIME))
    await stream.until("chunk")
    waiting = new.play(await new.create())
    await waiting.until_state(v1.SESSION_STATE_QUEUED)
    stopped = asyncio.create_task(old.stop())
    await stream.until("go_away")
    with refused("SERVER_STOPPING"):
        await stream.until(None)
    await stopped
    assert len(stream.frames) == (await new.get(name)).frame_count
    resumed = new.play(name, from_frame=len(stream.frames))
    packet = await resumed.until("video")
    assert (packet.frame, packet.key_frame) == (len(stream.frames), True)
    assert v1.SESSION_STATE_QUEUED not in resumed.states


async def test_players_that_take_turns_on_two_routers_make_one_world(api, site):
    doors, dice, name = [api, await site.router()], random.Random(1), await api.create()
    frames, acked = [], 0
    while len(frames) < first_frame(25):
        stream = dice.choice(doors).play(name, from_frame=len(frames)).send_steps(range(acked, 25))
        last = min(len(frames) + dice.randrange(40), first_frame(25) - 1)
        await stream.until("video", lambda packet, last=last: packet.frame == last)
        frames, acked = frames + stream.frames, acked + len(stream.of("input_ack"))
        if dice.random() < 0.5:
            stream.call.cancel()
    assert frames == await api.undisturbed(25)


async def test_a_worker_that_is_slower_than_expected_is_learned_and_not_given_up(site):
    api, slow = await site.router(spares=False, stage_timeout=0.1), site.denoisers[0]
    call = slow.call

    async def slowly(request):
        await asyncio.sleep(0.3 if isinstance(request, messages.Generate) else 0)
        async for reply in call(request):
            yield reply

    slow.call = slowly
    stream = await api.play(await api.create()).send_steps(range(3)).finish()
    assert len(stream.frames) == first_frame(3) and v1.SESSION_STATE_RECOVERING in stream.states


async def test_calls_cancelled_at_random_moments_leave_nothing_behind(site):
    api, dice = await site.router(disconnect_timeout=0.05), random.Random(2)
    names = [await api.create(mode) for mode in (v1.MODE_STEPPED, v1.MODE_REAL_TIME)]
    await api.run(names[0], range(3))
    for _ in range(60):
        name = dice.choice(names)
        stream = dice.choice([api.play, api.watch])(name, from_frame=0).send_steps(range(5) if name == names[0] else ())
        await asyncio.sleep(dice.random() ** 3 * 0.1)
        stream.call.cancel()

    async def all_parked():
        return all(session.state == v1.SESSION_STATE_PARKED for session in (await api.call("ListSessions")).sessions)

    await eventually(all_parked)
    await eventually(lambda: site.states_held == 0)
    assert await site.journal.fleet.loads() == {}
    assert (await api.play(names[0], from_frame=0).send_steps(range(5)).finish()).frames == await api.undisturbed(5)


async def test_an_untimed_denoiser_that_is_busy_for_another_router_is_not_taken_for_hung(site):
    site.denoisers[0].chunk_seconds = 0
    api = await site.router(spares=False, stage_timeout=0.2)
    site.denoisers[0].awake.clear()
    await asyncio.sleep(1.5)  # a probe comes within a second
    workers = (await api.call("ListWorkers")).workers
    site.denoisers[0].awake.set()
    assert [worker.healthy for worker in workers if worker.name == "workers/denoiser-0"] == [True]
