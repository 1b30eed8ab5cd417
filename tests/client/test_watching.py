"""A watch against a scripted server, which fails at every point of its stream."""

import asyncio
import gc
import random

import pytest

from tests.client.scripted import lose_answer
from worldloom import v1
from worldloom.client import InputError, PlayerJoined, SessionPresent, UnavailableError, event_types, replies


def response(*events, cursor="", heartbeat=60):
    return v1.WatchEventsResponse(events=events, cursor=str(cursor), heartbeat_seconds=heartbeat)


def joined(cursor):
    return v1.SessionEvent(cursor=str(cursor), player_joined={})


def present(name):
    return v1.SessionEvent(session=name, present={"state": v1.SESSION_STATE_PARKED})


@pytest.mark.parametrize("seed", range(4))
async def test_each_event_comes_once_and_in_order_whatever_breaks(serve, seed):
    """The reader also gives up waiting, and starts new watches from its cursor. Every seventh kind is unknown."""
    chance, last = random.Random(seed), 60
    log = [joined(cursor) if cursor % 7 else v1.SessionEvent(cursor=str(cursor)) for cursor in range(1, last + 1)]

    async def WatchEvents(request, context):
        position = int(request.cursor)
        while position < last and (fate := chance.random()) > 0.3:
            events = log[position : position + chance.randrange(6)]
            yield response(*events, cursor=(position := position + len(events)), heartbeat=0.02)
        if position == last:
            yield response(cursor=last)
            await asyncio.Event().wait()
        elif fate < 0.1:
            await lose_answer(context)
        elif fate < 0.2 and position > int(request.cursor):
            await asyncio.Event().wait()

    client, seen = await serve(WatchEvents), []
    watch = await client.watch_events(cursor=0)
    while watch.cursor != str(last):
        if event := await watch.poll(chance.choice([0, 0.001, 1])):
            seen.append(int(event.cursor))
        if event and len(seen) % 20 == 0:
            await watch.close()
            watch = client.watch_events(cursor=watch.cursor)
    await watch.close()
    assert seen == [cursor for cursor in range(1, last + 1) if cursor % 7]


async def test_a_watch_begins_only_with_a_cursor_and_a_present_that_was_cut_comes_once(serve):
    cursors = []

    async def WatchEvents(request, context):
        cursors.append(request.cursor)
        yield response(present("a"))
        if len(cursors) == 1:
            await lose_answer(context)
        yield response(present("b"), joined(8), cursor=9)
        await asyncio.Event().wait()

    async with (await serve(WatchEvents)).watch_events() as watch:
        assert (cursors, watch.cursor) == (["", ""], "7")
        taken = [(type(await anext(watch)), watch.cursor) for _ in range(3)]
        assert taken == [(SessionPresent, "7"), (SessionPresent, "7"), (PlayerJoined, "8")]
        assert (await watch.poll(0), watch.cursor) == (None, "9")


@pytest.mark.parametrize("ending", ["close", "drop"])
async def test_a_watch_that_is_closed_or_dropped_ends_its_call(serve, ending):
    ended = asyncio.Event()

    async def WatchEvents(request, context):
        context.add_done_callback(lambda _: ended.set())
        yield response(cursor=1)
        await asyncio.Event().wait()

    watch = await (await serve(WatchEvents)).watch_events()
    if ending == "close":
        with pytest.raises(InputError, match="another process or event loop"):
            await asyncio.to_thread(asyncio.run, watch.poll(1))
        assert await asyncio.gather(anext(watch, "no more"), watch.close()) == ["no more", None]
    else:
        del watch
        gc.collect()
    await asyncio.wait_for(ended.wait(), 30)


async def test_a_watch_that_gives_up_says_so_each_time_and_keeps_its_cursor(serve):
    async def WatchEvents(request, context):
        if not request.cursor:
            yield response(cursor=5)
        await lose_answer(context)

    client = await serve(WatchEvents)
    client._connection.patience = 0
    async with client.watch_events() as watch:
        for _ in range(2):
            with pytest.raises(UnavailableError):
                await anext(watch)
        assert watch.cursor == "5"


def test_every_kind_of_event_has_a_type_with_all_of_its_fields():
    for field in v1.SessionEvent.DESCRIPTOR.oneofs_by_name["kind"].fields:
        event = replies.session_event(v1.SessionEvent(**{field.name: {}}))
        assert (type(event), event.kind) == (event_types.BY_KIND[field.name], field.name)
        assert set(field.message_type.fields_by_name) <= set(vars(getattr(event, "entry", event)))
