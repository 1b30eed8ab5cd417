"""What a backend is told, through WatchEvents and as webhooks."""

import asyncio
import base64
import contextlib
from types import SimpleNamespace

import pytest
from aiohttp import web
from google.protobuf.json_format import ParseDict
from standardwebhooks import Webhook

from tests.router.harness import brief, eventually, refused
from tests.router.test_stories import answer, described, span
from tests.router.test_tenants import tenants
from worldloom import v1
from worldloom.journal import event_log
from worldloom.router.events import webhooks
from worldloom.router.options import WebhookOptions
from worldloom.telemetry.admin import http_server
from worldloom.world.errors import InputError

SECRETS = ["whsec_" + base64.b64encode(bytes([number]) * 32).decode() for number in (1, 2)]


async def test_a_watcher_hears_a_whole_life_through_another_router(api, elsewhere):
    watch = await elsewhere.events(labels={"user": "7"})
    await api.run(await api.create(labels={"user": "8"}), [0])
    stream = api.play(name := await described(api, labels={"user": "7"}, mode=v1.MODE_REAL_TIME))
    assert await watch.until("state playing") == ["created parked", "player_joined", "state starting", "state playing"]
    await answer(stream, "hello")
    assert await watch.until("event nods") == ["line hello", "answer you said hello", "event nods"]
    await elsewhere.call("PauseSession", name=name)
    second = elsewhere.play(name)
    assert await watch.until("player_joined") == ["state paused", "player_left REPLACED", "player_joined"]
    await second.until("attached")
    second.call.cancel()
    assert await watch.until("player_left CLOSED") == ["player_left CLOSED"]
    await api.call("ResumeSession", name=name)
    await watch.until("state parked")

    await api.update(name, max_duration=span((await api.get(name)).frame_count / 120 + 0.2))
    await api.play(name).until(None)
    told = await watch.until("player_left CLOSED")
    assert told[:2] == ["updated", "player_joined"] and told[-2:] == ["state finished", "player_left CLOSED"]
    await api.update(name, max_duration=None)
    await api.play(name).until("video")
    await watch.until("state playing")
    await elsewhere.call("EjectPlayer", name=name)
    await elsewhere.call("RewindSession", name=name, chunk_count=1)
    await elsewhere.call("DeleteSession", name=name)
    assert await watch.until("deleted DELETED") == ["player_left EJECTED", "state parked", "rewound", "deleted DELETED"]
    assert {(event.session, event.labels["user"]) for event in watch.events} == {(name, "7")}
    numbers = [int(event.cursor) for event in watch.events]
    assert numbers == sorted(set(numbers))


async def test_a_watch_starts_with_the_present(api, monkeypatch):
    monkeypatch.setattr(event_log, "BATCH", 2)
    names = [await api.create(labels={"user": "7"}, mode=v1.MODE_REAL_TIME) for _ in range(5)]
    watch = await api.events(name=names[3])
    stream = api.play(names[3])
    assert await watch.until("state playing") == ["present parked", "player_joined", "state starting", "state playing"]
    for fields, wanted in [({"labels": {"user": "7"}}, names), ({}, names[3:4]), ({"labels": {"user": "8"}}, [])]:
        events = (await api.events(**fields)).events
        assert [(event.session, event.cursor, event.present.has_player) for event in events] == [
            (name, "", name == names[3]) for name in wanted
        ]
    await stream.until("video")


async def test_a_cursor_goes_on_anywhere_also_after_the_session_is_gone(site, api, elsewhere, monkeypatch):
    monkeypatch.setattr(event_log, "BATCH", 3)
    monkeypatch.setattr(event_log, "SCANNED", 5)
    name, other = await described(api, labels={"user": "7"}), await described(api)
    watch = await api.events(name=name)
    await api.stop()
    with refused("SERVER_STOPPING"):
        await watch.until("nothing")
    for number in range(40):
        await elsewhere.steer(name if number % 4 == 0 else other, event=v1.Event(text=str(number)))
    for fields in ({"name": name}, {"labels": {"user": "7"}}):
        resumed = await elsewhere.events(cursor=watch.cursor, **fields)
        assert await resumed.until("event 36") == [f"event {number}" for number in range(0, 40, 4)]
    await elsewhere.call("DeleteSession", name=name)
    late = await elsewhere.events(name=name, cursor=watch.cursor)
    assert await late.until("deleted DELETED") == ["event"] * 10 + ["deleted DELETED"]

    await site.journal.events.expire(age=-1)
    for reason, cursor in [("CURSOR_EXPIRED", watch.cursor), ("CURSOR_EXPIRED", "9999"), ("INVALID_ARGUMENT", "-1")]:
        with refused(reason):
            await elsewhere.events(cursor=cursor)
    for cursor in ("0", late.cursor):
        assert not (await elsewhere.events(cursor=cursor)).events


async def test_a_tenant_hears_only_its_own_and_cannot_erase_anothers(site, tmp_path):
    _, ann, bob, operator = await tenants(site, tmp_path)
    own, named = await bob.events(), await operator.events(tenant="ann")
    name = await ann.create(labels={"user": "7"})
    for call in (bob.events(tenant="ann"), bob.call("EraseSessions", tenant="ann", labels={"user": "7"})):
        with refused("FORBIDDEN"):
            await call
    with refused("SESSION_NOT_FOUND"):
        await bob.events(name=name, cursor="0")
    assert not (await bob.call("EraseSessions", labels={"user": "7"})).session_count
    await bob.call("DeleteSession", name=await bob.create())
    assert await own.until("deleted DELETED") == ["created parked", "deleted DELETED"]
    assert await named.until("created parked") and named.events[0].session == name


@contextlib.asynccontextmanager
async def receiver():
    """A backend that checks each webhook with the specification's own library. `refuses` chooses those that fail."""

    async def take(request):
        body = await request.read()
        for secret in SECRETS:
            event = ParseDict(Webhook(secret).verify(body, dict(request.headers)), v1.SessionEvent())
        if status := backend.refuses(event):
            backend.refused.append(request.headers["webhook-id"])
            return web.Response(status=status, headers={"Location": "/hook"})
        backend.taken.append((request.headers["webhook-id"], event))
        return web.Response(status=204)

    (application := web.Application()).router.add_post("/hook", take)
    backend = SimpleNamespace(taken=[], refused=[], refuses=lambda _: 0)
    async with http_server(application, "127.0.0.1", 0, "--port", grace=0.1) as port:
        backend.options = {"webhook_url": f"http://127.0.0.1:{port}/hook", "webhook_secret": " ".join(SECRETS)}
        yield backend


async def test_webhooks_bring_the_same_events_through_refusals_and_a_change_of_router(site, api, monkeypatch):
    monkeypatch.setattr(webhooks, "LEAD_SECONDS", 0.6)
    monkeypatch.setattr(webhooks, "FIRST_PAUSE_SECONDS", 0.02)
    await api.create()  # What came before webhooks were set up is not sent.
    async with receiver() as backend:
        first, second = await site.router(**backend.options), await site.router(**backend.options)
        watch, names = await api.events(), [await described(api) for _ in range(2)]
        await eventually(lambda: len(backend.taken) >= 2)
        backend.refuses = lambda event: event.story.text == "1" and (500, 307)[len(backend.refused) % 2]
        for number in range(6):
            await second.steer(names[number % 2], event=v1.Event(text=str(number)))
        await eventually(lambda: len(backend.refused) >= 3)
        await first.stop()
        backend.refuses = lambda _: 0
        await api.run(names[0], [0])
        await watch.until("state parked")
        await eventually(lambda: len(dict(backend.taken)) == len(watch.events))
        await second.stop()
    events = list(dict(backend.taken).values())  # Without repeats, each stands where it first came.
    for name in names:
        assert [each for each in events if each.session == name] == [
            each for each in watch.events if each.session == name
        ]
    assert [brief(dict(backend.taken)[name]) for name in set(backend.refused)] == ["event 1"]


@pytest.mark.parametrize(
    ("url", "secret", "words"),
    [
        ("example.com/hook", SECRETS[0], "http:// or https://"),
        ("http://127.0.0.1/hook", None, "WORLDLOOM_WEBHOOK_SECRET"),
        ("http://127.0.0.1/hook", "whsec_c2hvcnQ=", "24 bytes"),
        ("http://127.0.0.1/hook", "whsec_" + "é" * 44, "base64"),
    ],
)
def test_a_webhook_that_could_not_be_signed_or_sent_is_refused_at_the_start(url, secret, words):
    with pytest.raises(InputError, match=words):
        webhooks.webhook_target(WebhookOptions(url, secret))


async def test_idle_watchers_get_heartbeats(site):
    watch = await (await site.router(heartbeat_interval=0.05)).events()
    responses = [await asyncio.wait_for(watch.call.read(), 30) for _ in range(3)]
    assert {(len(each.events), each.cursor, each.heartbeat_seconds) for each in responses} == {(0, "0", 0.05)}
