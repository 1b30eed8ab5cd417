"""A backend beside the player, with real routers on PostgreSQL: what it hears through kills, and how soon it shows."""

import asyncio
import random
import statistics
import time

import pytest

from tests.end_to_end.servers import IMAGE
from tests.faults.deployment import until
from tests.faults.players import SCENE, walking
from tests.stores import cluster_options
from worldloom.client import AsyncClient, PlayerJoined, SessionDeleted, StoryChanged
from worldloom.router.waiting import cancel


async def two_routers(site):
    journal = cluster_options(site.folder)
    site.add_router(journal), site.add_router(journal)
    return await site.start()


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=[pytest.mark.soak, pytest.mark.timeout(900)])])
async def test_a_watcher_misses_no_event_and_keeps_their_order_through_router_kills(site, kills):
    client, rng, heard, sent = await two_routers(site), random.Random(kills), [], []

    async def listen():
        async for event in watch:
            heard.append(event)

    async def direct():
        while not done.is_set():
            await client.send_event(player.session, text := f"event {len(sent)}", seconds=0.1)
            sent.append(text)
            await asyncio.sleep(0.05 + rng.random() / 10)
            if len(sent) % 20 == 0:  # Only so many events may wait for a chunk.
                await player.wait(1)

    async with client.watch_events() as watch, walking(client) as player:
        player.allowed_setbacks.add("EVENT_MISSED")  # So short an event may pass before its prompt is encoded.
        done, listening = asyncio.Event(), asyncio.create_task(listen())
        directing = asyncio.create_task(direct())
        for _ in range(kills):
            await player.wait(1)
            await asyncio.sleep(rng.random() / 2)
            (await site.serving("router", player.session)).kill()
            await site.heal()
        done.set()
        await directing
        story = [entry.text async for entry in client.list_story(player.session)]
        await until(lambda: sum(isinstance(event, StoryChanged) for event in heard) >= len(sent))
        await client.delete_session(player.session)
        await until(lambda: isinstance(heard[-1], SessionDeleted))
        await cancel(listening, player.reader)
    assert [int(event.cursor) for event in heard] == list(range(1, len(heard) + 1))
    assert [event.entry.text for event in heard if isinstance(event, StoryChanged)] == sent == story
    comings = [event.kind for event in heard if event.kind.startswith("player")]
    assert comings == ["player_joined", "player_left"] * sum(isinstance(event, PlayerJoined) for event in heard)
    assert len(comings) > 2
    print(f"\n{len(heard)} events through {kills} kills")


@pytest.mark.latency
@pytest.mark.timeout(900)
async def test_a_backends_event_shows_within_250_ms_of_a_players(site):
    """The backend calls the router that does not hold the world. Each side's events fall evenly over a chunk."""
    await two_routers(site)
    trials, arrivals, sent = 40, {}, {"player": [], "backend": []}
    async with AsyncClient(site.routers[0].address) as here, AsyncClient(site.routers[1].address) as there:
        session = await here.create_session(IMAGE, SCENE)
        async with here.play(session) as stream:

            async def read():
                async for packet in stream.packets():
                    arrivals.setdefault(packet.chunk, time.monotonic())

            reading = asyncio.create_task(read())
            await stream.hold("w")
            await until(lambda: len(arrivals) > 3)
            for trial in range(trials):
                for side, send in (
                    ("player", stream.send_event),
                    ("backend", lambda text: there.send_event(session, text)),
                ):
                    chunks = len(arrivals)
                    await until(lambda chunks=chunks: len(arrivals) > chunks)
                    await asyncio.sleep(arrivals[chunks] + 0.06 + trial / trials - time.monotonic())
                    sent[side].append((text := f"it rains on the {side}'s day {trial}", time.monotonic()))
                    await send(text)
            chunks = len(arrivals)
            await until(lambda: len(arrivals) > chunks + 3)
            await cancel(reading)
        prompts = {chunk: (await here.get_world_state(session, chunk)).prompt for chunk in arrivals}
    waits = {
        side: [
            min(arrivals[chunk] for chunk in prompts if f"{text}." in prompts[chunk]) - began for text, began in events
        ]
        for side, events in sent.items()
    }
    figures = {side: (statistics.mean(each), statistics.median(each), max(each)) for side, each in waits.items()}
    print(
        "\nevent to frame, as mean, median and most:",
        {side: [round(1000 * x) for x in each] for side, each in figures.items()},
    )
    assert all(backend <= player + 0.25 for player, backend in zip(figures["player"], figures["backend"], strict=True))
