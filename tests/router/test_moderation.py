"""Every way into a world passes moderation, which fails closed and holds up no play."""

import asyncio
import dataclasses
import io

import pytest
from aiohttp import web
from PIL import Image

from tests.moderation_endpoint import GREEN, moderation_endpoint
from tests.node import node_tests
from tests.router.fakes import run_task
from tests.router.harness import details, eventually, first_frame, refused
from tests.router.test_backend import refusal, story
from tests.router.test_stories import WORLD, answer, described, idle, photo, state, tell, told
from worldloom import v1
from worldloom.contract import tasks
from worldloom.router.moderation.endpoint import endpoint_url
from worldloom.router.options import ModerationOptions
from worldloom.world.errors import InputError
from worldloom.world.reaction import DirectorReply


def green():
    Image.new("RGB", (90, 70), GREEN).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def with_subject(**fields):
    return v1.WorldDescription(environment="a bridge", subjects=[v1.Subject(**{"name": "Elf"} | fields)])


PROMPTS = [v1.Prompt(text="gore")] + [
    v1.Prompt(structured=v1.StructuredPrompt(**{"scene": "a lake", part: "gore"}))
    for part in ("scene", "character", "event")
]
DESCRIPTIONS = [
    *(
        v1.WorldDescription(**{"environment": "x", field: "gore"})
        for field in ("environment", "ambience", "camera", "reference")
    ),
    v1.WorldDescription(environment="x", laws=["none", "gore"]),
    *(with_subject(**{field: "gore"}) for field in ("name", "appearance", "persona", "voice", "reference")),
    with_subject(attributes={"gore": "x"}),
    with_subject(attributes={"x": "gore"}),
]
STORY_INPUTS = [
    *({"description": description} for description in DESCRIPTIONS),
    {"event": v1.Event(text="gore")},
    {"event": v1.Event(text="rain", id="gore")},
    {"approach": v1.Approach(subject="troll", line="gore")},
    {"approach": v1.Approach(subject="troll", deed="gore")},
    {"reference": v1.Reference(image=green())},
    {"reference": v1.Reference(image=green(), cut=True)},
    {"reference": v1.Reference(image=photo(1), cut=True, references={"face": green()})},
]


@pytest.fixture
async def moderator():
    async with moderation_endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def with_references(site):
    """The fake model takes one reference picture."""
    for worker in (*site.encoders, *site.denoisers, *site.decoders):
        variant = worker.model.default
        variant = dataclasses.replace(variant, defaults=dataclasses.replace(variant.defaults, reference_size=64))
        worker.model = dataclasses.replace(worker.model, variants={"fast": variant}, references=("face",))


@pytest.fixture
async def guarded(site, moderator, with_references):
    """A router with moderation. The one in `api` has none, and shares its journal."""
    return await site.router(moderation_url=moderator.url, moderation_key="sk-test\n")


def paint(site, colour):
    for decoder in site.decoders:
        decoder.colour = colour


async def test_nothing_flagged_starts_names_or_forks_a_world(guarded, moderator):
    watch = await guarded.events(labels={"user": "secret-7"})
    for fields in [
        *({"prompt": prompt} for prompt in PROMPTS),
        *({"description": description} for description in DESCRIPTIONS),
        {"title": "gore"},
        {"settings": v1.Settings(negative_prompt="gore")},
        {"image": green()},
        {"references": {"face": green()}},
    ]:
        with refused("MODERATION_REFUSED", "violence") as caught:
            await guarded.create(labels={"user": "secret-7"}, **fields)
        assert details(caught.value)[0].metadata["categories"] == "violence"
    assert not (await guarded.call("ListSessions")).sessions
    await watch.until("flagged session")
    assert watch.events[0].moderation.categories == ["violence"] and not watch.events[0].session

    name = await guarded.create(title="a lake")
    for call in (guarded.update(name, title="gore"), guarded.call("ForkSession", name=name, title="gore")):
        with refused("MODERATION_REFUSED", "title"):
            await call
    assert [session.title for session in (await guarded.call("ListSessions")).sessions] == ["a lake"]
    assert moderator.keys == {"Bearer sk-test"} and not any("secret-7" in text for text in moderator.texts)


async def test_nothing_flagged_enters_from_the_player_or_the_backend(guarded):
    watch = await guarded.events()
    stream = guarded.play(name := await described(guarded, mode=v1.MODE_REAL_TIME))
    for kind in STORY_INPUTS:
        assert await refusal(stream, **kind) == "MODERATION_REFUSED"
        with refused("MODERATION_REFUSED"):
            await guarded.steer(name, **kind)
    for prompt in PROMPTS:
        stream.send(prompt=prompt)
        assert (await stream.until("input_refused")).reason == "MODERATION_REFUSED"
        with refused("MODERATION_REFUSED"):
            await guarded.steer(name, prompt=prompt)
    for mode in ({}, {"lasting": True}, {"subject": "troll"}, {"subject": "troll", "deed": True}):
        assert await refusal(stream, recording=v1.Recording(file=b"hello\ngore", **mode)) == "MODERATION_REFUSED"
    stream.send(speech=v1.SpeechPiece(file_part=b"gore\n"))
    await stream.until("notice", lambda notice: notice.setback.reason == "MODERATION_REFUSED")
    await stream.until("chunk")
    assert not await story(guarded, name) and (await state(guarded, name)).description == WORLD
    stepper = guarded.play(stepped := await guarded.create())
    stepper.send(step=v1.Step(actions=[v1.Action()] * 4, prompt=PROMPTS[0]))
    with refused("MODERATION_REFUSED"):
        await stepper.until(None)
    await guarded.call("DeleteSession", name=stepped)
    await watch.until("deleted DELETED")
    assert "gore" not in str([watch.events, stream.received, await guarded.get(name), await state(guarded, name)])
    verdicts = {
        (event.moderation.content, event.moderation.author) for event in watch.events if event.HasField("moderation")
    }
    kinds = "prompt", "description", "event", "line", "deed", "picture"
    assert verdicts == {("transcript", v1.AUTHOR_PLAYER)} | {
        (kind, author) for kind in kinds for author in (v1.AUTHOR_PLAYER, v1.AUTHOR_BACKEND)
    }


@pytest.mark.parametrize(
    "reply", [DirectorReply("gore", "", ()), DirectorReply("", "gore", ()), DirectorReply("", "", ("gore",))]
)
async def test_what_a_model_says_is_moderated_too(site, guarded, reply):
    def run(task):
        if isinstance(task, tasks.Direct):
            return tasks.Direction(reply, ())
        return tasks.Caption("gore") if isinstance(task, tasks.DescribeImage) else run_task(task)

    for encoder in site.encoders:
        encoder.run_task = run
    stream = guarded.play(name := await described(guarded, sound=True))
    assert await refusal(stream, reference=v1.Reference(image=photo(1))) == "MODERATION_REFUSED"
    tell(stream, approach=v1.Approach(subject="troll", line="hello"))
    await stream.until("notice", lambda notice: notice.setback.reason == "MODERATION_REFUSED")
    await idle(stream, [0])
    assert [entry.text for entry in await story(guarded, name)] == ["hello", ""]
    assert "gore" not in str([stream.received, await state(guarded, name)])


async def test_a_world_file_hides_nothing_from_moderation(site, with_references, api, guarded, moderator):
    async def load(name):
        pieces = [v1.ImportSessionRequest(data=piece.data) async for piece in api.call("ExportSession", name=name)]
        await api.call("DeleteSession", name=name)
        return await guarded.sessions.ImportSession(iter(pieces))

    async def played(*inputs, waiting=None, **fields):
        """A world made where nothing is moderated. Its inputs are in an early chunk only."""
        stream = api.play(name := await described(api, **fields))
        for kind in inputs:
            await (answer(stream, kind) if isinstance(kind, str) else told(stream, **kind))
        await idle(stream, [0])
        await told(stream, description=WORLD)
        await idle(stream, [1])
        if waiting:
            await api.steer(name, **waiting)
        await stream.finish()
        return name

    paint(site, lambda _: "blue")
    cut = {"reference": v1.Reference(image=photo(1), cut=True, references={"face": green()})}
    worlds = [await played(title="gore"), await played(image=green()), await played(prompt=PROMPTS[2])]
    worlds += [await played(kind) for kind in (STORY_INPUTS[7], {"event": v1.Event(text="gore")}, cut)]
    worlds += [await played(waiting=kind) for kind in ({"prompt": PROMPTS[0]}, {"event": v1.Event(text="gore")}, cut)]
    for encoder in site.encoders:  # The voice says something else than its subtitle.
        encoder.run_task = lambda task: tasks.Spoken(b"gore", 2.0) if isinstance(task, tasks.Speak) else run_task(task)
    worlds.append(await played("hello", sound=True))
    for name in worlds:
        with refused("MODERATION_REFUSED", "import"):
            await load(name)
    paint(site, lambda frame: GREEN if frame < first_frame(1) else "blue")
    with refused("MODERATION_REFUSED", "import"):
        await load(await played())
    assert not (await api.call("ListSessions")).sessions

    paint(site, lambda _: "blue")
    moderator.texts.clear()
    assert (await load(await played())).chunk_count == 2
    assert "\n".join(moderator.texts).split("\n").count("wants a gift") == 1


JUNK = [
    lambda: web.Response(status=500),
    lambda: web.Response(status=429),
    lambda: web.Response(status=307, headers={"Location": "/v1/moderations"}),
    lambda: web.Response(body=b"<html>\xff"),
    lambda: web.Response(body=b'{"x":' + b"[" * 100_000),
    lambda: web.Response(body=b" " * 2**21 + b'{"results": [{"flagged": false}]}'),
    *(
        lambda body=body: web.json_response(body)
        for body in (
            None,
            {},
            {"results": []},
            {"results": [{}]},
            {"results": [{"flagged": "false"}]},
            {"results": [{"flagged": 0}]},
        )
    ),
]


async def test_junk_a_hang_or_an_absence_refuses_with_a_reason_of_its_own(site, guarded, moderator):
    watch = await guarded.events(name=(name := await described(guarded)))
    for moderator.answer in JUNK:
        with refused("MODERATION_UNAVAILABLE") as caught:
            await guarded.steer(name, event=v1.Event(text="rain"))
        assert details(caught.value)[1].retry_delay.seconds == 1
    await watch.until("unjudged event")
    moderator.answer = None
    moderator.open.clear()
    for url in (moderator.url, "http://127.0.0.1:1/v1"):
        impatient = await site.router(moderation_url=url, moderation_timeout=0.1)
        with refused("MODERATION_UNAVAILABLE"):
            await impatient.create()
        assert await refusal(impatient.play(name), event=v1.Event(text="rain")) == "MODERATION_UNAVAILABLE"
    assert not await story(guarded, name)


async def test_play_goes_on_while_the_endpoint_hangs_and_inputs_keep_their_order(site, moderator):
    paint(site, lambda _: "blue")
    guarded = await site.router(moderation_url=moderator.url, moderation_timeout=60, moderation_frame_seconds=0.1)
    name, other = await described(guarded, mode=v1.MODE_REAL_TIME), await guarded.create()
    stream = guarded.play(name)
    moderator.open.clear()
    waiting = [guarded.call("ForkSession", name=other, title="a fork") for _ in range(8)]
    stream.send(prompt=v1.Prompt(text="a desert"))
    tell(stream, event=v1.Event(text="rain", id="rain", lasting=True))
    ending = tell(stream, end_event="rain")
    await eventually(lambda: len(moderator.texts) == 12)
    steering = stream.send(controls=v1.Controls(keys=[v1.KEY_FORWARD]))
    await stream.until("video", lambda packet: packet.action.forward and packet.input_sequence == steering)
    await guarded.run(other, [0])
    assert not stream.of("input_ack") and "desert" not in (await state(guarded, name)).prompt
    moderator.open.set()
    await stream.until("input_ack", lambda ack: ack.sequence == ending)
    assert [ack.sequence for ack in stream.of("input_ack")] == [1, 2, 3]
    assert {(await fork).title for fork in waiting} == {"a fork"}


async def test_a_flagged_frame_stops_the_world_and_hides_it_until_a_rewind(site, moderator, api):
    paint(site, lambda frame: GREEN if first_frame(3) <= frame < first_frame(4) else "blue")
    guarded = await site.router(moderation_url=moderator.url, moderation_frame_seconds=0.25)
    watch = await api.events(name=(name := await guarded.create(mode=v1.MODE_REAL_TIME)))
    with refused("MODERATION_REFUSED", "chunk 3"):
        await guarded.play(name).until(None)
    assert (await watch.until("player_left MODERATED"))[-2] == "flagged frame"
    assert (await api.get(name)).flagged_chunk == 3
    for attempt in (
        lambda: api.play(name).until(None),
        lambda: api.watch(name, from_frame=first_frame(2)).until(None),
        lambda: api.call("ForkSession", name=name),
        lambda: api.call("ExportSession", name=name).read(),
        lambda: api.call("ExportVideo", name=name).read(),
        lambda: api.call("GetThumbnail", name=name, frame=first_frame(3)),
    ):
        with refused("MODERATION_REFUSED", "at most 3"):
            await attempt()
    assert (await api.call("GetThumbnail", name=name)).frame == first_frame(3) - 1
    await api.call("ForkSession", name=name, chunk_count=3)
    assert not (await api.call("RewindSession", name=name, chunk_count=3)).HasField("flagged_chunk")

    moderator.answer = JUNK[0]  # A frame has been shown already, so play need not stop for want of a verdict.
    stream = guarded.play(name)
    await watch.until("unjudged frame")
    await stream.until_chunk((await api.get(name)).chunk_count + 2)


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"moderation_url": url}, "http://") for url in ("", "localhost:80/v1", "http://[")]
    + [({"moderation_frame_seconds": 5}, "needs --moderation-url")],
)
def test_a_setting_that_would_moderate_nothing_is_refused(fields, words):
    with pytest.raises(InputError, match=words):
        endpoint_url(ModerationOptions(**fields))


async def test_the_typescript_sdk_tells_a_story_and_is_refused(guarded):
    await asyncio.to_thread(node_tests, "test/served/stories.test.ts", WORLDLOOM_SERVER=guarded.address)
