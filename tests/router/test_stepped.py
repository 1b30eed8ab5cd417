"""Stepped play, and the operations that are a restore: resume, fork, rewind and import."""

import asyncio
from datetime import timedelta

import pytest

from tests.router.fakes import DEFAULTS
from tests.router.harness import eventually, first_frame, refused
from worldloom import v1
from worldloom.contract import messages


async def test_steps_give_exactly_their_frames(api, site):
    stream = await api.play(name := await api.create()).send_steps(range(3)).finish()
    video = stream.of("video")
    assert stream.received[0].HasField("attached")
    assert [packet.frame for packet in video] == list(range(13 + 16 + 16))
    assert [(packet.chunk, packet.input_sequence) for packet in video] == [(0, 1)] * 13 + [(1, 2)] * 16 + [(2, 3)] * 16
    assert [packet.timestamp.ToNanoseconds() / 1e9 for packet in video] == pytest.approx([n / 120 for n in range(45)])
    assert [ack.sequence for ack in stream.of("input_ack")] == [1, 2, 3]
    assert [action.forward for action in stream.of("chunk")[0].actions] == [0, 1, 1, 1]
    session = await api.get(name)
    assert (session.chunk_count, session.frame_count, session.prompt.text) == (3, 45, "scene 2")
    await eventually(lambda: site.states_held == 0)


async def test_sessions_do_not_affect_each_other(api):
    alone = await api.undisturbed(6)
    others = [api.run(await api.create(), range(6), yaw) for yaw in (1, 2, 3)]
    beside, *different = await asyncio.gather(api.undisturbed(6), *others)
    assert beside == alone and alone not in different


async def test_a_world_restored_before_every_chunk_is_the_same_also_past_its_budget(api):
    name = await api.create()
    frames = [frame for chunk in range(24) for frame in await api.run(name, [chunk])]
    assert frames == await api.undisturbed(24)


async def test_a_restore_reads_a_bounded_number_of_records(api, site):
    await api.run(name := await api.create(), range(50))
    for worker in (*site.denoisers, *site.decoders):
        worker.requests.clear()
    await api.run(name, [50])
    remembered = [r for w in site.denoisers for r in w.requests if isinstance(r, messages.Remember)]
    assert 8 <= sum(len(request.records) for request in remembered) <= 8 + 6 + 1
    assert sum(worker.count(messages.Decode) for worker in site.decoders) == 3 + 1


async def test_a_repeated_step_is_not_a_new_one(api):
    name = await api.create()
    frames = await api.run(name, range(3))
    again = await api.play(name, from_frame=20).send_steps(range(1, 5)).finish()
    assert len(again.of("input_ack")) == 4
    assert again.of("video")[0].key_frame
    assert frames[:20] + again.frames == await api.undisturbed(5)
    with refused("STEP_CONFLICT", "other inputs"):
        await api.run(name, [4], yaw=-1)
    with refused("STEP_CONFLICT", "next chunk is 5"):
        await api.run(name, [6])
    with refused("OUT_OF_RANGE"):
        await api.play(name, from_frame=first_frame(5) + 1).finish()
    usage = (await api.call("ListUsageRecords")).usage_records
    assert sum(record.chunk_count for record in usage if record.session == name) == 5


async def test_a_fork_equals_its_parent_until_it_is_steered_otherwise(api):
    frames = await api.run(parent := await api.create(labels={"a": "1"}), range(14))
    same, other = [await api.call("ForkSession", name=parent, chunk_count=11, labels={"b": "2"}) for _ in range(2)]
    assert (same.parent, same.chunk_count, same.labels) == (parent, 11, {"a": "1", "b": "2"})
    diverged = await api.run(other.name, range(11, 14), yaw=-5)
    assert not set(diverged) & set(frames)
    assert frames + await api.run(parent, [14]) == await api.undisturbed(15)
    await api.call("DeleteSession", name=parent)
    assert await api.run(same.name, range(11, 14)) == frames[first_frame(11) :]
    with refused("OUT_OF_RANGE"):
        await api.call("ForkSession", name=other.name, chunk_count=15)


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_a_rewind_ends_streams_and_play_goes_on_from_there(api, site, elsewhere):
    name = await api.create()
    streams = [api.play(name).send_steps(range(6)), api.watch(name, from_frame=0)]
    for stream in streams:
        await stream.until_chunk(5)
    asked = await site.router() if elsewhere else api
    session = await asked.call("RewindSession", name=name, chunk_count=2, rewind_count=0)
    assert (session.chunk_count, session.rewind_count, session.prompt.text) == (2, 1, "a lake")
    for stream in (*streams, api.play(name, rewind_count=0)):
        with refused("REWOUND"):
            await stream.until(None)
    assert await api.run(name, range(2, 6)) == streams[0].frames[first_frame(2) :]
    with refused("REWOUND"):
        await asked.call("RewindSession", name=name, chunk_count=2, rewind_count=0)
    with refused("INVALID_ARGUMENT", "required"):
        await asked.call("RewindSession", name=name)


async def test_an_exported_world_goes_on_where_it_is_imported(api):
    frames = await api.run(name := await api.create(), range(10))
    pieces = [v1.ImportSessionRequest(data=piece.data) async for piece in api.call("ExportSession", name=name)]
    copy = await api.sessions.ImportSession(iter(pieces))
    assert frames + await api.run(copy.name, [10]) == await api.undisturbed(11)
    for bad in ([], pieces[:-1]):
        with refused("INVALID_ARGUMENT"):
            await api.sessions.ImportSession(iter(bad))


async def test_a_world_finishes_at_its_greatest_length(api, site):
    name = await api.create(max_duration=timedelta(seconds=first_frame(8) / 120))
    stream = api.play(name).send_steps(range(9))
    with refused("SESSION_FINISHED"):
        await stream.until(None)
    assert len(stream.frames) == first_frame(8)
    assert (await api.get(name)).state == v1.SESSION_STATE_FINISHED
    assert (await api.watch(name, from_frame=0).finish()).frames == stream.frames
    # It never outgrows its budget, so it was given no spare pages and must not use any.
    assert not any(r.endless for w in site.denoisers for r in w.requests if isinstance(r, messages.OpenDenoiser))


async def test_a_stepped_world_waits_for_its_reader_and_parks_if_that_takes_too_long(site):
    api = await site.router(idle_timeout=0.3)
    site.decoders[0].padding = 2**18
    stream = api.play(name := await api.create()).send_steps(range(12))
    await stream.until("video")

    async def parked():
        return (await api.get(name)).state == v1.SESSION_STATE_PARKED

    await eventually(parked)
    assert (await api.get(name)).chunk_count < 12
    assert [frame for frame, _ in (await stream.finish()).frames] == list(range(first_frame(12)))


async def test_a_job_that_remembers_all_but_its_last_chunk_books_no_spare_pages(api):
    async def pages(chunks):
        name = await api.create(max_duration=timedelta(seconds=first_frame(chunks) / DEFAULTS.fps))
        await (stream := api.play(name)).until_state(v1.SESSION_STATE_PLAYING)
        booked = sum(worker.reserved_cache_pages for worker in (await api.call("ListWorkers")).workers)
        await stream.finish()
        return booked

    assert 2 * await pages(DEFAULTS.memory_budget + 1) == await pages(DEFAULTS.memory_budget + 2) > 0
