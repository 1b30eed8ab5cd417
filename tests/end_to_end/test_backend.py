"""The SDK's and the command line's backend calls, against real routers."""

import asyncio
import io
import json
import math
import signal
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from aiohttp import web
from click.testing import CliRunner
from PIL import Image

from tests.end_to_end.servers import EXAMPLES, IMAGE, WORLDLOOM, router
from tests.moderation_endpoint import moderation_endpoint
from worldloom.cli.main import main
from worldloom.client import (
    AccessError,
    AsyncClient,
    Client,
    EjectedError,
    InputError,
    ModerationError,
    ModerationUnavailableError,
    PlayerLeft,
    SessionDeleted,
    StoryChanged,
    Told,
)

TROLL = {"environment": "a sunny meadow", "subjects": [{"name": "troll", "persona": "a secret"}, {"name": "rock"}]}


@pytest.fixture(scope="module")
def site(stages, tmp_path_factory):
    """Two replicas with keys. The backend calls the first, and players the second."""
    folder = tmp_path_factory.mktemp("backend")
    key = CliRunner().invoke(main, ["keys", "create", "game", "--keys-file", str(folder / "keys.json")]).stdout.strip()
    routers = [router(folder, "--keys-file", folder / "keys.json", stages=stages) for _ in range(2)]
    try:
        yield SimpleNamespace(key=key, routers=[one.start() for one in routers])
    finally:
        for one in routers:
            one.kill()


@pytest.fixture
def backend(site):
    with Client([one.address for one in site.routers], api_key=site.key) as client:
        yield client


@pytest.fixture
def player_of(site, backend):
    return lambda world, **options: Client(
        site.routers[1].address, api_key=backend.create_token(world, "player", **options).token
    )


def new_world(client, **options):
    return client.create_session(IMAGE, **{"prompt": "a sunny meadow", "mode": "stepped", "sound": False} | options)


def until(watch, kind):
    """The events up to the first of this kind."""
    events = [watch.poll(60)]
    while not isinstance(events[-1], kind):
        assert events[-1], events
        events.append(watch.poll(60))
    return events


def test_a_scoped_player_stays_while_the_backend_steers_until_it_is_ejected(backend, player_of):
    world, notices = new_world(backend, mode="real_time", description=TROLL), []
    with (
        backend.watch_events(world) as watch,
        player_of(world, scopes=["controls", "events"]) as player,
        player.play(world, on_event=notices.append) as stream,
    ):
        subjects = stream.session.description.subjects
        assert [(each.persona, each.has_persona) for each in subjects] == [("", True), ("", False)]
        assert stream.scopes == ("controls", "events")
        ids = {backend.send_event(world, "a storm", lasting=True, request_id="once") for _ in range(2)}
        stream.send_event("a bird", lasting=True)
        for forbidden in (
            lambda: stream.set_prompt("night"),
            lambda: stream.cut(IMAGE),
            lambda: stream.end_event(*ids),
        ):
            with pytest.raises(AccessError):
                forbidden()
        shown = (backend.get_world_state(world, packet.chunk).events for packet in stream.packets(160))
        events = next(events for events in shown if len(events) == 2)
        assert {(event.text, event.author) for event in events} == {("a storm", "backend"), ("a bird", "player")}
        assert [notice.entry.event_id for notice in notices if isinstance(notice, Told)] == list(ids)
        backend.eject(world)
        with pytest.raises(EjectedError):
            list(stream.packets())
        with pytest.raises(EjectedError), player.play(world):
            pass
        assert until(watch, PlayerLeft)[-1].reason == "EJECTED"
    assert "reconnecting" not in [getattr(notice, "state", "") for notice in notices]
    assert backend.get_session(world).play_time > world.play_time


def test_controls_and_steps_outside_a_tokens_scopes_are_refused_and_the_stream_goes_on(backend, player_of):
    live, stepped = backend.pause_session(new_world(backend, mode="real_time")), new_world(backend)
    with player_of(live, scopes="prompts") as player, player.play(live) as stream:
        with pytest.raises(AccessError, match="controls"):
            stream.hold("w")
        stream.set_prompt("night")
    with player_of(stepped, scopes=["controls"]) as player, player.play(stepped) as stream:
        with pytest.raises(AccessError, match="prompts"):
            stream.step("w", prompt="night")
        assert len(stream.step("w")) == 13
    assert backend.create_token(live, "player").scopes == ("controls", "prompts", "events", "speech", "pictures")
    for scopes, cause in (([], "scopes is empty"), (["control"], "one of controls, prompts")):
        with pytest.raises(InputError, match=cause):
            backend.create_token(live, "player", scopes=scopes)


def test_a_watch_outlives_its_router(site, backend):
    world = new_world(backend, labels={"test": "kill"})
    with Client(site.routers[1].address, api_key=site.key) as other, backend.watch_events(labels=world.labels) as watch:
        for number in range(6):
            other.send_event(world, f"bell {number}", id=number)
            if number == 2:
                seen = until(watch, StoryChanged)
                site.routers[0].kill()
        seen += [watch.poll(60) for _ in range(5)]  # before the deletion, which removes their words
        other.delete_session(world)
        seen += until(watch, SessionDeleted)
    site.routers[0].start()
    assert [event.kind for event in seen] == ["present", *["story"] * 6, "deleted"]
    assert [event.entry.event_id for event in seen[1:-1]] == list("012345")
    assert sorted(cursors := [int(event.cursor) for event in seen[1:]]) == cursors


def test_updates_thumbnails_and_erasure(backend):
    labels = {"user": "Zoë"}
    world, newer = (new_world(backend, labels=labels, max_seconds=0.5, lossless=True) for _ in range(2))
    assert backend.get_thumbnail(world).frame is None
    with backend.play(world) as stream:
        frames = stream.step("right")
    assert backend.get_session(world).state == "finished"
    updated = backend.update_session(world, title="Mine", max_seconds=math.inf)
    assert (updated.title, updated.labels, updated.max_seconds) == (
        "Mine",
        labels,
        None,
    ) and updated.state != "finished"
    for order, expected in (("last_created", [newer, world]), ("last_played", [world, newer])):
        assert [each.name for each in backend.list_sessions(labels=labels, order=order)] == [e.name for e in expected]

    shown = np.asarray(Image.open(io.BytesIO(backend.get_thumbnail(world, 5))), int)
    assert np.abs(frames - shown).mean((1, 2, 3)).argmin() == 5
    small = backend.get_thumbnail(world, max_side=32)
    assert (small.width, small.height, small.frame) == (*Image.open(io.BytesIO(small)).size, 12) == (32, 16, 12)

    assert backend.update_session(newer, labels={}).labels == {}
    for call in (lambda: backend.erase(labels={}), lambda: backend.update_session(world)):
        with pytest.raises(InputError):
            call()
    assert backend.erase(labels=labels).session_count == 1
    assert [(record.labels, record.generated_seconds) for record in backend.list_usage(world)] == [({}, 13 / 16)]
    assert not list(backend.list_usage(labels=labels)) and backend.get_session(newer)


async def test_moderation_refuses_by_type_and_a_slow_verdict_holds_up_no_key(start_router):
    async with moderation_endpoint() as moderator:
        server = await asyncio.to_thread(start_router, "--moderation-url", moderator.url, "--moderation-timeout", 60)
        async with AsyncClient(server.address) as client, client.watch_events() as watch:
            world = await new_world(client, mode="real_time")
            with pytest.raises(ModerationError) as error:
                await client.send_event(world, "gore")
            verdict = await anext(event async for event in watch if event.kind == "moderation")
            assert (verdict.content, verdict.author, verdict.flagged) == ("event", "backend", True)
            assert error.value.categories == verdict.categories == ("violence",)

            async with client.play(world) as stream:
                moderator.open.clear()
                prompt = asyncio.create_task(stream.set_prompt("gore"))
                await asyncio.sleep(0)
                pressed = await stream.hold("w")
                await anext(packet async for packet in stream.packets() if packet.input_sequence >= pressed)
                assert not prompt.done()
                moderator.open.set()
                with pytest.raises(ModerationError):
                    await prompt
                await stream.set_prompt("a meadow at night")
                moderator.answer = lambda: web.Response(status=500)
                for call in (stream.set_prompt("rain"), client.set_prompt(world, "rain")):
                    with pytest.raises(ModerationUnavailableError):
                        await call


def test_the_commands(site, backend, tmp_path):
    connection = ["--server", site.routers[0].address, "--api-key", site.key]

    def run(*words, status=0, **options):
        result = CliRunner().invoke(main, ["sessions", *map(str, words), *connection], **options)
        assert result.exit_code == status, result.output
        return (result.stderr if status else result.stdout).strip()

    name = new_world(backend, labels={"user": "a=b"}).name
    with subprocess.Popen([*WORLDLOOM, "sessions", "watch", name, *connection], stdout=subprocess.PIPE) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["kind"] == "present"
            (tmp_path / "troll.json").write_text(json.dumps(TROLL))
            run("describe", name, tmp_path / "troll.json")
            run("prompt", name, "a meadow at night")
            run("end-event", name, run("event", name, "roars\x1b[2J", "--subject", "troll", "--lasting"))
            assert int(run("say", name, "troll", "hello")) < int(run("act", name, "troll", "waves"))
            run("cut", name, EXAMPLES / "sunset.png")
            kinds = [json.loads(watcher.stdout.readline())["entry"]["kind"] for _ in range(7)]
        finally:
            watcher.send_signal(signal.SIGTERM)
    assert kinds == ["description", "prompt", "event", "event_ended", "line", "deed", "cut"]
    assert [entry["kind"] for entry in json.loads(run("story", name, "--json"))] == kinds[2:]
    assert "roars\\x1b[2J" in run("story", name)
    (tmp_path / "short.png").write_bytes(IMAGE.read_bytes()[:20])
    assert "damaged" in run("reference", name, tmp_path / "short.png", status=1)

    run("update", name, "--title", "Mine", "--max-seconds", "inf")
    (listed,) = json.loads(run("list", "--label", "user=a=b", "--order", "last_played", "--json"))
    assert (listed["name"], listed["title"]) == (name, "Mine")
    run("thumbnail", name, tmp_path / "a.jpg", "--start-image", "--max-side", 64)
    assert Image.open(tmp_path / "a.jpg").size == (64, 32)
    with Client(connection[1], api_key=run("token", name, "--role", "player", "--scope", "speech")) as player:
        with player.play(name) as stream:
            assert stream.scopes == ("speech",)
        run("eject", name)
        with pytest.raises(EjectedError), player.play(name):
            pass
    assert "KEY=VALUE" in run("erase", "--label", "user", "--yes", status=2)
    run("erase", "--label", "user=a=b", status=1, input="n\n")
    assert run("erase", "--label", "user=a=b", "--yes").startswith("1 worlds are deleted")
