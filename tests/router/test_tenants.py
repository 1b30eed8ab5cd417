"""Who may do what, quotas, and a full fleet."""

import asyncio
import time

import grpc
import pytest

from tests.router.harness import details, eventually, first_frame, refused
from worldloom import v1
from worldloom.access.keys import editing, new_key
from worldloom.access.quota import Quota


async def tenants(site, folder, quota=None, **options):
    """The API without a key, and as the tenants ann and bob and an operator. The quota is ann's."""
    made = [new_key("ann"), new_key("bob"), new_key("ops", operator=True)]
    with editing(folder / "keys.json") as keys:
        keys.keys = [entry for _, entry in made]
        keys.quotas = {"ann": quota or Quota()}
    api = await site.router(keys_file=str(folder / "keys.json"), **options)
    return api, *(api.using(key) for key, _ in made)


async def attempt(api, method, name):
    fields = {"name": name} if "name" in getattr(v1, f"{method}Request").DESCRIPTOR.fields_by_name else {}
    if method == "GetThumbnail":
        await api.call(method, name=name, start_image=True)
    elif method == "UpdateSession":
        await api.call(method, session=v1.Session(name=name))
    elif method == "Play":
        await api.watch(name).until("attached")
    elif method == "ImportSession":
        await api.sessions.ImportSession(iter([]), metadata=api.metadata)
    elif method.startswith(("Export", "Watch")):
        await api.call(method, **fields).read()
    else:
        await api.call(method, **fields)


def methods(*services):
    pool = v1.Session.DESCRIPTOR.file.pool
    return [method.name for name in services for method in pool.FindServiceByName(f"worldloom.v1.{name}").methods]


async def test_every_method_needs_a_key_and_hides_other_tenants_worlds(site, tmp_path):
    nobody, ann, bob, operator = await tenants(site, tmp_path)
    await ann.run(name := await ann.create(), range(1))
    for method in methods("SessionService", "WorkerService"):
        for stranger in (nobody, nobody.using("wlk_guess")):
            with refused("UNAUTHENTICATED"):
                await attempt(stranger, method, name)
    for method in methods("WorkerService"):
        with refused("FORBIDDEN"):
            await attempt(bob, method, name)
    listing = "ListModels", "ListSessions", "ListUsageRecords"
    for method in methods("SessionService"):
        if method not in (*listing, "CreateSession", "ImportSession", "EraseSessions"):
            with refused("SESSION_NOT_FOUND"):
                await attempt(bob, method, name)
    assert not (await bob.call("ListSessions")).sessions
    assert not (await bob.call("ListUsageRecords")).usage_records
    with refused("FORBIDDEN"):
        await bob.call("ListUsageRecords", tenant="ann")
    await operator.call("DeleteSession", name=name)
    (record,) = (await operator.call("ListUsageRecords", tenant="ann")).usage_records
    assert (record.session, record.generated_seconds) == (name, pytest.approx(13 / 120))


async def test_a_token_allows_one_role_in_one_session(site, tmp_path):
    nobody, ann, *_ = await tenants(site, tmp_path)
    name, other = await ann.create(), await ann.create()
    await ann.run(name, [0])
    watching = {"ListModels", "GetSession", "GetWorldState", "ListStoryEntries", "GetThumbnail", "Play"}
    for role, allowed in (
        (v1.ROLE_SPECTATOR, watching),
        (v1.ROLE_PLAYER, watching | {"PauseSession", "ResumeSession"}),
    ):
        holder = nobody.using((await ann.call("CreateSessionToken", name=name, role=role)).token)
        for method in methods("SessionService", "WorkerService"):
            if method in allowed:
                await attempt(holder, method, name)
            if method != "ListModels":
                with refused("FORBIDDEN"):
                    await attempt(holder, method, other if method in allowed else name)
        if role == v1.ROLE_SPECTATOR:
            with refused("FORBIDDEN"):
                await holder.run(name, [0])
        else:
            assert await holder.run(name, [1])


async def test_a_full_fleet_queues_tenants_in_turn_and_then_refuses(site, tmp_path):
    _, ann, bob, _ = await tenants(site, tmp_path, spares=False, slots=1, max_queue=3)
    playing = ann.play(await ann.create())
    await playing.until_state(v1.SESSION_STATE_PLAYING)
    waiting = []
    for tenant, position in ((ann, 1), (ann, 2), (bob, 1)):
        waiting.append(tenant.play(await tenant.create()))
        assert (await waiting[-1].until_state(v1.SESSION_STATE_QUEUED)).queue_position == position
        if (tenant, position) == (ann, 2):  # that is her share, though a place is free
            with refused("FLEET_FULL", "for this tenant"):
                await ann.run(await ann.create(), [0])
    with refused("FLEET_FULL") as caught:
        await bob.run(await bob.create(), [0])
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert details(caught.value)[1].retry_delay.seconds > 0
    await waiting[1].until("state", lambda change: change.queue_position == 3)
    waiting[0].call.cancel()
    await waiting[1].until("state", lambda change: change.queue_position == 2)
    await playing.finish()
    for stream in await asyncio.gather(*(stream.send_steps([0]).finish() for stream in waiting[1:])):
        assert stream.frames


async def test_routers_do_not_overbook_their_workers(site):
    doors = [await site.router(slots=2), await site.router(slots=2)]
    most = []
    for worker in site.denoisers:
        worker.before = lambda _, worker=worker: most.append(len(worker.states))
    streams = [doors[n % 2].play(await doors[0].create()) for n in range(7)]
    settled = (v1.SESSION_STATE_PLAYING, v1.SESSION_STATE_QUEUED)
    for stream in streams:
        await stream.until("state", lambda change: change.state in settled)
    await eventually(lambda: site.states_held == 8)
    workers = (await doors[0].call("ListWorkers")).workers
    assert [len(worker.sessions) for worker in workers] == [0, 0, 2, 2, 2, 2]
    assert max(most) <= 2


async def test_quotas_on_live_sessions_and_length(site, tmp_path):
    _, ann, bob, _ = await tenants(site, tmp_path, Quota(live_sessions=1, session_seconds=0.2))
    stream = ann.play(await ann.create())
    await stream.until_state(v1.SESSION_STATE_PLAYING)
    with refused("OVER_QUOTA", "live sessions"):
        await ann.run(await ann.create(), [0])
    assert await bob.undisturbed(3)
    with refused("SESSION_FINISHED"):
        await stream.send_steps(range(3)).finish()
    assert len(stream.frames) == first_frame(2)


async def test_the_storage_quota_stops_play_until_something_is_deleted(site, tmp_path):
    _, ann, *_ = await tenants(site, tmp_path, Quota(storage_bytes=4000))
    name = await ann.create(v1.MODE_REAL_TIME)
    with refused("OVER_QUOTA", "storage"):
        await ann.play(name).until(None)
    assert (await ann.get(name)).chunk_count > 0
    with refused("OVER_QUOTA", "storage"):
        for _ in range(4):  # Less is left than a chunk takes.
            await ann.create()
    await ann.call("DeleteSession", name=name)
    assert await ann.create()


async def test_inputs_past_the_rate_are_delayed_and_not_lost(site, tmp_path):
    _, ann, *_ = await tenants(site, tmp_path, Quota(inputs_per_second=20))
    stream, started = ann.play(await ann.create(v1.MODE_REAL_TIME)), time.monotonic()
    for _ in range(39):
        stream.send(controls=v1.Controls())
    stream.send(prompt=v1.Prompt(text="last"))
    await stream.until("input_ack")
    assert time.monotonic() - started > 0.99
