"""Clients and networks that misbehave, against a router with its stages on Triton."""

import asyncio
import contextlib
import random

import grpc
import numpy as np
import pytest

from tests.end_to_end.proxy import Proxy
from tests.end_to_end.servers import IMAGE, router
from tests.faults.deployment import until
from tests.processes import resident_bytes
from worldloom import v1
from worldloom.client import AsyncClient, StateChange
from worldloom.router.options import RouterOptions

SLOTS = 4


def sizes(name, small, full):
    return pytest.mark.parametrize(
        name, [small, pytest.param(full, marks=[pytest.mark.soak, pytest.mark.timeout(7200)])]
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """States never expire here, so only the router can bring their number to zero."""
    flags = {"stages": "triton", "state-ttl": 10_000, "slots": SLOTS, "max-lag": 1, "disconnect-timeout": 0.3}
    server = router(tmp_path_factory.mktemp("server"), *(f"--{name}={value}" for name, value in flags.items())).start()
    yield server
    server.stop()


@pytest.fixture
async def client(server):
    async with AsyncClient(server.address) as client:
        yield client
        await until(lambda: holds_nothing(client))
    log = server.log.read_text()
    assert "Traceback" not in log, log[log.find("Traceback") - 300 :][:4000]


async def holds_nothing(client):
    return all(w.healthy and not w.sessions and not w.state_count for w in await client.list_workers())


async def holds_one_world(client):
    return sum(worker.state_count for worker in await client.list_workers()) == 2


def new_world(client, mode="stepped", **options):
    return client.create_session(IMAGE, "a sunny meadow", mode=mode, lossless=True, memory_budget=4, **options)


def resident_mib(server):
    """Of the router, and of everything behind it."""
    own = resident_bytes(server.popen.pid)
    return np.array([own, server.resident_bytes() - own]) / 2**20


@sizes("count", 4, 1000)
async def test_clients_that_vanish_leave_no_state(server, client, count):
    at_once = asyncio.Semaphore(2 * SLOTS)

    async def vanish(index, proxies):
        async with at_once:
            proxy = await proxies.enter_async_context(Proxy(server.address))
            session = await new_world(client, ("real_time", "stepped")[index % 2])
            async with AsyncClient(proxy.address) as doomed, doomed.play(session) as stream:
                await (stream.send_steps("w-8") if session.mode == "stepped" else stream.hold("w"))
                if index % 3:  # The others go while they are queued or starting.
                    await anext(stream.packets())
                proxy.go_silent()
                if index % 25 != 4:  # These stay silent, so only the server's pings can tell that they have gone.
                    await proxy.__aexit__()

    async with contextlib.AsyncExitStack() as proxies:
        await asyncio.gather(*(vanish(index, proxies) for index in range(count)))
        await until(lambda: holds_nothing(client))
    print(f"{count} clients vanished, and every stage holds 0 states")
    async with client.play(await new_world(client)) as stream:
        assert len(await stream.step()) == 13
        await until(lambda: holds_one_world(client))


@sizes("count", 10, 1000)
async def test_reconnects_lose_no_frame_and_no_memory(server, client, count):
    rng, indices, memory = random.Random(0), [], []
    session = await new_world(client)
    async with Proxy(server.address) as proxy, AsyncClient(proxy.address) as flaky, flaky.play(session) as stream:
        for done in range(1, count + 1):
            if done % 5 == 1:
                await stream.send_steps(rng.choice(["w", "left", "right"]))
            indices += [frame.index async for frame in stream.frames(rng.randrange(7))]
            before = proxy.connections
            proxy.cut()
            await until(lambda before=before: proxy.connections > before and stream.state.state != "reconnecting")
            memory.append([*resident_mib(server), len(asyncio.all_tasks())])
        indices += [frame.index async for frame in stream.frames()]
    assert indices == list(range(session.settings.first_frame(count // 5)))
    early, late = (np.median(part, axis=0) for part in np.array_split(memory, 10)[1::8])
    print(f"{count} reconnects: MiB of router and stages, and client tasks, {early.round(1)} then {late.round(1)}")
    assert (late[:2] < 1.05 * early[:2]).all() and late[2] < early[2] + 10


async def test_a_client_that_never_reads_costs_little_and_delays_nobody(server, client):
    session = await new_world(client, "real_time", fps=32)
    # Without this, gRPC would itself take megabytes on the client's behalf.
    async with grpc.aio.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        deaf = v1.SessionServiceStub(channel).Play()
        await deaf.write(v1.PlayRequest(attach=v1.Attach(name=session.name)))
        async with client.watch(session, from_frame=0) as spectator:
            await until(lambda: spectator.state.state == "playing")
            assert [packet.index async for packet in spectator.packets(150)] == list(range(150))
        kept = 0
        while not (response := await deaf.read()).HasField("skipped"):
            kept += response.HasField("video")
            assert kept < 80
        assert response.skipped.start_frame == kept
        resumed = (await deaf.read()).video
        assert resumed.key_frame and resumed.frame >= 150


async def test_queued_and_paused_streams_outlast_a_proxy_that_cuts_idle_connections(server, client):
    idle_seconds, events = 3 * RouterOptions.heartbeat_interval, []
    async with contextlib.AsyncExitStack() as stack, contextlib.AsyncExitStack() as occupants:
        proxy = await stack.enter_async_context(Proxy(server.address, idle_seconds))
        behind = await stack.enter_async_context(AsyncClient(proxy.address))
        for _ in range(SLOTS):
            occupant = await occupants.enter_async_context(client.play(await new_world(client, "real_time")))
            await anext(occupant.frames())
            await client.pause_session(occupant.session)  # It keeps its slot.
        sessions = [
            await new_world(client, "real_time"),
            await client.pause_session(await new_world(client, "real_time")),
        ]
        streams = [await stack.enter_async_context(behind.play(one, on_event=events.append)) for one in sessions]
        await until(lambda: [stream.state.state for stream in streams] == ["queued", "paused"])

        # A connection without heartbeats is cut, though it was opened later.
        reader, writer = await asyncio.open_connection(*proxy.address.split(":"))
        with pytest.raises(ConnectionResetError):
            await reader.read()
        writer.close()

        await occupants.aclose()
        await client.resume_session(sessions[1])
        assert [(await anext(stream.frames())).index for stream in streams] == [0, 0]
    assert not any(isinstance(event, StateChange) and event.state == "reconnecting" for event in events)


@sizes("count", 3, 30)
async def test_cancellation_at_random_points_harms_no_world(client, tmp_path, count):
    steps = ["w", "left", "s+up"]

    async def play(session):
        async with client.play(session, from_frame=0) as stream:
            for keys in steps[stream.session.chunk_count :]:
                await stream.send_steps(keys)
            return np.stack([frame.pixels async for frame in stream.frames()])

    async def work(session):
        await play(session)
        await client.export_video(session, tmp_path / "clip.mp4")
        await client.export_session(await client.fork_session(session), tmp_path / "fork.world")
        await client.import_session(tmp_path / "fork.world")

    clock, rng = asyncio.get_running_loop().time, random.Random(0)
    session, start = await new_world(client), clock()
    await work(session)
    seconds, expected = clock() - start, await play(session)
    for _ in range(count):
        session = await new_world(client)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(work(session), rng.uniform(0, seconds))
        assert np.array_equal(await play(session), expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clip.mp4", "fork.world"]
