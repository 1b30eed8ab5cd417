"""What one caller can and cannot take from the others."""

import asyncio
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.router.harness import eventually, first_frame, picture, refused
from tests.router.test_tenants import tenants
from worldloom import v1
from worldloom.access.keys import editing
from worldloom.contract import messages as m
from worldloom.router import budgets
from worldloom.router.api import interceptor
from worldloom.router.stream import replays
from worldloom.router.stream.playback import Playback


def replay_streams(site):
    requests = [request for decoder in site.decoders for request in decoder.requests]
    return [each.session for each in requests if isinstance(each, m.OpenDecoder) and each.session.startswith("replay")]


async def exported(api, method, name):
    return b"".join([response.data async for response in api.call(method, name=name)])


async def test_live_spectators_all_go_on_when_the_player_comes_to_their_router(site, monkeypatch):
    here, there = await site.router(max_replays=1), await site.router()
    name = await here.create()
    expected = await there.undisturbed(8)
    spectators = [here.watch(name) for _ in range(30)]
    await asyncio.gather(*(stream.until("attached") for stream in spectators))
    await there.run(name, range(2))
    await asyncio.gather(*(stream.until_chunk(1) for stream in spectators))

    # Their decoding stands still, so they are three chunks behind when the player arrives.
    with monkeypatch.context() as stalled:
        stalled.setattr(Playback, "play_chunk", lambda *_: asyncio.Event().wait())
        await there.run(name, range(2, 5))
    player, streams_before = here.play(name), len(replay_streams(site))
    await asyncio.gather(*(stream.until_chunk(4) for stream in spectators))
    player.send_steps(range(5, 8))
    await asyncio.gather(*(stream.until_chunk(7) for stream in (player, *spectators)))
    assert all(stream.frames == expected for stream in spectators)
    assert len(replay_streams(site)) - streams_before <= 2


async def test_spectators_who_resume_at_different_frames_get_exactly_theirs_from_few_decoders(site):
    api = await site.router(max_replays=2)
    expected = await api.run(name := await api.create(), range(8))
    starts = [first_frame(1), first_frame(1) + 5, first_frame(2)] * 10
    spectators = [api.watch(name, from_frame=start) for start in starts]
    await asyncio.gather(*(stream.until_chunk(7) for stream in spectators))
    for start, stream in zip(starts, spectators, strict=True):
        assert stream.frames == expected[start:] and stream.of("video")[0].key_frame
    assert len(replay_streams(site)) < len(starts) / 2


async def test_a_spectator_who_stops_reading_holds_up_no_other(site, monkeypatch):
    monkeypatch.setattr(replays, "STRAGGLER_SECONDS", 0.05)
    api = await site.router()
    expected = await api.run(name := await api.create(), range(8))
    stopped, reading = api.watch(name, from_frame=0, sends_frame_acks=True), api.watch(name, from_frame=0)
    await reading.until_chunk(7)
    while len(stopped.frames) < len(expected):
        stopped.send(frame_ack=v1.FrameAck(frame=(await stopped.until("video")).frame))
    assert stopped.frames == reading.frames == expected


async def test_one_token_cannot_take_the_places_for_replays(site, tmp_path, monkeypatch):
    monkeypatch.setattr(replays, "CATCH_UP_SECONDS", 0)
    monkeypatch.setattr(replays, "STALLED_SECONDS", 600)
    monkeypatch.setattr(replays, "WAIT_SECONDS", 0.5)
    nobody, ann, bob, _ = await tenants(site, tmp_path)
    await ann.run(name := await ann.create(), range(6))
    holder = nobody.using((await ann.call("CreateSessionToken", name=name, role=v1.ROLE_SPECTATOR)).token)
    stalled = [holder.watch(name, from_frame=frame, sends_frame_acks=True) for frame in (1, first_frame(3) + 1)]
    await asyncio.gather(*(stream.until("video") for stream in stalled))
    with refused("FLEET_FULL", "exports and replays"):
        await holder.watch(name, from_frame=2).until(None)
    for tenant in (ann, bob):
        await tenant.run(own := await tenant.create(), range(2))
        await tenant.watch(own, from_frame=0).until_chunk(1)


async def test_an_idle_stepped_world_gives_its_slot_to_one_that_waits(site):
    api = await site.router(spares=False, slots=1)
    expected = await api.undisturbed(3)
    streams = [api.play(await api.create()) for _ in range(3)]
    for chunk in range(3):
        for stream in streams:
            await stream.send_steps([chunk]).until_chunk(chunk)
    assert all(stream.frames == expected and v1.SESSION_STATE_PARKED in stream.states for stream in streams)


async def test_an_idle_stepped_world_keeps_its_slot_from_one_that_is_idle_too(site):
    api = await site.router(spares=False, slots=1)
    await (stream := api.play(await api.create())).send_steps([0]).until_chunk(0)
    await api.play(await api.create()).until_state(v1.SESSION_STATE_QUEUED)
    await asyncio.sleep(1)
    await stream.send_steps([1]).until_chunk(1)
    assert site.denoisers[0].count(m.OpenDenoiser) == 1


async def test_streams_end_when_their_key_is_revoked(site, tmp_path, monkeypatch):
    monkeypatch.setattr(interceptor, "RECHECK_SECONDS", 0.05)
    nobody, ann, bob, _ = await tenants(site, tmp_path)
    name, others = await ann.create(v1.MODE_REAL_TIME), await bob.create(v1.MODE_REAL_TIME)
    holder = nobody.using((await ann.call("CreateSessionToken", name=name, role=v1.ROLE_SPECTATOR)).token)
    streams, unconcerned = [ann.play(name), holder.watch(name)], bob.play(others)
    importing = ann.sessions.ImportSession(metadata=ann.metadata)
    await importing.write(v1.ImportSessionRequest(data=b"worldloom"))
    await asyncio.gather(*(stream.until("video") for stream in (*streams, unconcerned)))

    with editing(tmp_path / "keys.json") as keys:
        keys.keys = [key for key in keys.keys if key.tenant != "ann"]
    for ending in (*(stream.until(None) for stream in streams), importing):
        with refused("UNAUTHENTICATED"):
            await ending
    await unconcerned.until_chunk((await bob.get(others)).chunk_count)


async def test_a_token_reads_the_title_and_no_label(site, tmp_path):
    nobody, ann, *_ = await tenants(site, tmp_path)
    name = await ann.create(labels={"email": "someone@example.com"}, title="A lake")
    holder = nobody.using((await ann.call("CreateSessionToken", name=name, role=v1.ROLE_PLAYER)).token)
    sessions = [await holder.call(method, name=name) for method in ("GetSession", "PauseSession", "ResumeSession")]
    sessions.append((await holder.play(name).until("attached")).session)
    assert [(session.title, dict(session.labels)) for session in sessions] == [("A lake", {})] * 4
    assert (await ann.watch(name).until("attached")).session.labels == {"email": "someone@example.com"}
    fork = await ann.call("ForkSession", name=name, title="A pond")
    holder = nobody.using((await ann.call("CreateSessionToken", name=fork.name, role=v1.ROLE_PLAYER)).token)
    assert (fork.parent_title, (await holder.call("GetSession", name=fork.name)).parent_title) == ("A lake", "")


async def test_without_a_key_probes_work_and_reflection_does_not(site, tmp_path):
    nobody, ann, *_ = await tenants(site, tmp_path)
    health, serving = health_pb2_grpc.HealthStub(nobody.channel), health_pb2.HealthCheckResponse.SERVING
    for service in ("", "worldloom.v1.SessionService"):
        assert (await health.Check(health_pb2.HealthCheckRequest(service=service))).status == serving
    watches = [health.Watch(health_pb2.HealthCheckRequest()) for _ in range(interceptor.MAX_KEYLESS_WATCHES)]
    assert [(await watch.read()).status for watch in watches] == [serving] * len(watches)
    with refused("FLEET_FULL"):
        await health.Watch(health_pb2.HealthCheckRequest()).read()
    with pytest.raises(grpc.aio.AioRpcError, match="NOT_FOUND"):
        await health.Check(health_pb2.HealthCheckRequest(service="another"), metadata=ann.metadata)

    def services(api):
        request = reflection_pb2.ServerReflectionRequest(list_services="")
        stub = reflection_pb2_grpc.ServerReflectionStub(api.channel)
        return stub.ServerReflectionInfo(iter([request]), metadata=api.metadata).read()

    with refused("UNAUTHENTICATED"):
        await services(nobody)
    assert (await services(ann)).list_services_response.service


async def test_uploads_that_stall_hold_up_only_their_tenants_uploads(site, tmp_path):
    _, ann, bob, _ = await tenants(site, tmp_path)
    name = await ann.create()
    creating = ann.channel.stream_unary("/worldloom.v1.SessionService/CreateSession")
    stalled = [creating(metadata=ann.metadata) for _ in range(12)]
    stalled += [ann.sessions.ImportSession(metadata=ann.metadata) for _ in range(12)]
    assert await ann.run(name, [0]) and await exported(ann, "ExportSession", name)
    assert await bob.undisturbed(1)
    waiting = asyncio.create_task(ann.create())
    assert not (await asyncio.wait([waiting], timeout=0.3))[0]
    for call in stalled:
        call.cancel()
    assert await waiting


async def test_only_a_request_with_a_file_may_be_large(api):
    name, padding = await api.create(), "x" * 2**21
    with refused("INVALID_ARGUMENT", "without a file"):
        await api.get(padding)
    for stream in (api.watch(name), api.play(name)):
        stream.send(story=v1.StoryInput(event=v1.Event(text=padding)))
        with refused("INVALID_ARGUMENT", "without a file"):
            await stream.until(None)
    assert await api.create(image=picture() + bytes(2**21))


async def test_a_large_file_on_a_play_stream_is_refused_while_the_budget_is_taken(site, monkeypatch):
    monkeypatch.setattr(budgets, "MESSAGES", 1)
    api = await site.router()
    stream = api.play(await api.create())
    cut = v1.StoryInput(reference=v1.Reference(image=picture() + bytes(2**21), cut=True))

    async def answer_to_cut(kind):
        sequence = stream.send(story=cut)
        while not any(each.sequence == sequence for each in (*stream.of("input_ack"), *stream.of("input_refused"))):
            stream.received.append(await stream.call.read())
        return any(each.sequence == sequence for each in stream.of(kind))

    stalled = api.channel.stream_unary("/worldloom.v1.SessionService/CreateSession")()
    await eventually(lambda: answer_to_cut("input_refused"))
    assert stream.of("input_refused")[0].reason == "FLEET_FULL"
    stalled.cancel()
    await eventually(lambda: answer_to_cut("input_ack"))
    assert await api.create()  # which needs all of the budget back


async def test_small_calls_are_not_refused_for_the_routers_own_stalls_but_are_if_they_never_arrive(api):
    name = await api.create()
    calls = asyncio.gather(*(api.get(name) for _ in range(100)))
    for _ in range(8):
        await asyncio.sleep(0.001)
        time.sleep(0.1)
    assert len(await calls) == 100

    silent = [api.channel.stream_unary("/worldloom.v1.SessionService/GetSession")() for _ in range(5)]
    with refused("FLEET_FULL", "requests in transit"):
        await asyncio.gather(*silent)
    assert await api.get(name)
    for call in silent:
        call.cancel()
