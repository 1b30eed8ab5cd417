"""A backend's calls beside the player, through a router that does not hold the world."""

import asyncio
import io
import random

import pytest
from PIL import Image

from tests.router.fakes import run_task
from tests.router.harness import eventually, first_frame, refused
from tests.router.test_stories import WORLD, answer, described, idle, photo, span, state, tell, told
from tests.router.test_tenants import tenants
from worldloom import v1
from worldloom.router import manager
from worldloom.world.story import MAX_EVENTS, MAX_LASTING, MAX_TURNS

BOSS = v1.Event(text="the boss appears", lasting=True, id="boss")


async def story(api, name, **fields):
    """Every entry, over all pages."""
    entries, token = [], None
    while token != "":
        page = await api.call("ListStoryEntries", name=name, page_token=token, **fields)
        entries, token = entries + list(page.story_entries), page.next_page_token
    return entries


async def refusal(stream, **kind):
    sequence = tell(stream, **kind)
    return (await stream.until("input_refused", lambda refused: refused.sequence == sequence)).reason


async def test_the_backend_steers_a_playing_world_and_the_player_stays(api, elsewhere):
    stream = api.play(name := await described(api, mode=v1.MODE_REAL_TIME))
    await stream.until_chunk(0)
    assert (await elsewhere.steer(name, event=BOSS)).event_id == "boss"
    notice = await stream.until("notice")
    assert (notice.told.text, notice.told.author, notice.sequence) == (BOSS.text, v1.AUTHOR_BACKEND, 0)
    await elsewhere.steer(name, prompt=v1.Prompt(structured=v1.StructuredPrompt(scene="a cave")))

    async def shown():
        await stream.until("chunk")
        prompt = (await state(api, name)).prompt
        return BOSS.text in prompt and "a cave" in prompt

    await eventually(shown)
    turn = (await elsewhere.steer(name, approach=v1.Approach(subject="troll", line="hello"))).turn
    await stream.until("notice", lambda notice: notice.reaction.line == "you said hello")
    assert [entry.text for entry in await story(api, name) if entry.answers == turn] == ["you said hello", "nods"]
    assert [frame for frame, _ in stream.frames] == list(range(len(stream.frames)))


@pytest.mark.parametrize("parked", [False, True])
async def test_the_backends_inputs_make_the_same_world_as_the_players(api, elsewhere, monkeypatch, parked):
    monkeypatch.setattr(manager, "EDITS_POLL_SECONDS", 3600)  # The next step must find them by itself.
    inputs = [
        {"event": BOSS},
        {"description": v1.WorldDescription(environment="a tower", subjects=WORLD.subjects)},
        {"reference": v1.Reference(image=photo(9), subject="troll")},
        {"end_event": "boss"},
        {"reference": v1.Reference(image=photo(200), cut=True)},
    ]
    by_player = api.play(await described(api))
    for chunk, kind in enumerate(inputs):
        await told(by_player, **kind)
        await idle(by_player, [chunk])
    name, frames = await described(api), []
    stream = None if parked else api.play(name)
    for chunk, kind in enumerate(inputs):
        await elsewhere.steer(name, **kind)
        stream = api.play(name) if parked else stream
        await idle(stream, [chunk])
        frames = frames + (await stream.finish()).frames if parked else stream.frames
    assert frames == by_player.frames


async def test_a_stepped_world_takes_the_backends_prompt_once(api, elsewhere):
    stream = api.play(name := await api.create())
    await idle(stream, [0])
    await elsewhere.steer(name, prompt=v1.Prompt(text="a desert"))
    assert (await elsewhere.get(name)).prompt.text == "a desert"
    await idle(stream, [1])
    await stream.send_steps([2]).until_chunk(2)
    await idle(stream, [3])
    assert [(await state(api, name, chunk)).prompt for chunk in range(4)] == [
        "a lake",
        "a desert",
        "scene 2",
        "scene 2",
    ]


async def test_a_parked_world_stays_parked_and_a_repeat_changes_nothing(api, elsewhere):
    name, roar = await described(api), v1.Event(text="roars")
    first = await api.steer(name, "once", event=roar)
    await api.steer(name, event=v1.Event(text="sighs"))
    assert await elsewhere.steer(name, "once", event=roar) == first and first.event_id == "event-1"
    with refused("INVALID_ARGUMENT", "another request"):
        await api.steer(name, "once", event=BOSS)
    for words, kind in [
        ("no subject", {"event": v1.Event(text="x", subject="elf")}),
        ("no event with", {"end_event": "nothing"}),
        ("other than a recording", {"recording": v1.Recording(file=b"x")}),
        ("give a prompt", {}),
        ("limit for one without a file", {"end_event": "x" * 2**21}),
    ]:
        with refused("INVALID_ARGUMENT", words):
            await api.steer(name, **kind)
    assert (await api.get(name)).state == v1.SESSION_STATE_PARKED
    assert [(entry.text, entry.chunk) for entry in await story(api, name)] == [("roars", 0), ("sighs", 0)]


async def test_a_parked_worlds_characters_answer_once_whichever_routers_ask(site, api, elsewhere):
    watch = await api.events(name=(name := await described(api)))
    for encoder in site.encoders:
        encoder.run_task = lambda _: None
    for router, line in ((api, "one"), (elsewhere, "two"), (api, "three")):
        await router.steer(name, approach=v1.Approach(subject="troll", line=line))
    await eventually(lambda: sum(len(encoder.tasks) for encoder in site.encoders) == 2)  # Both are at the first.
    for encoder in site.encoders:
        encoder.run_task = run_task
    told = await watch.until("answer you said three")
    assert [each for each in told if not each.startswith(("line", "event"))] == [
        "present parked",
        *(f"answer you said {line}" for line in ("one", "two", "three")),
    ]
    await idle(api.play(name), [0])
    assert (await state(api, name)).fact_count == 9


async def test_a_line_is_answered_though_the_player_leaves_first(site, api, elsewhere):
    watch, stream = await api.events(name=(name := await described(api))), api.play(name)
    await stream.until("attached")
    for encoder in site.encoders:
        encoder.run_task = lambda _: None
    await elsewhere.steer(name, approach=v1.Approach(subject="troll", line="hello"))
    await stream.finish()
    await watch.until("state parked")
    for encoder in site.encoders:
        encoder.run_task = run_task
    await watch.until("answer you said hello")


async def test_a_world_with_all_that_can_wait_still_moves_as_a_file(api):
    stream = api.play(name := await described(api))
    for number in range(MAX_TURNS):
        await told(stream, event=v1.Event(text=f"the player's {number}"))
    with refused("STORY_FULL"):  # There is no room for its answer.
        await api.steer(name, approach=v1.Approach(subject="troll", line="hello"))
    for number in range(MAX_TURNS):
        await api.steer(name, event=v1.Event(text=f"the backend's {number}"))
    for chunks in range(2):
        pieces = [v1.ImportSessionRequest(data=piece.data) async for piece in api.call("ExportSession", name=name)]
        assert len(await story(api, (await api.sessions.ImportSession(iter(pieces))).name)) == 2 * MAX_TURNS
        await idle(stream, [chunks])


@pytest.mark.parametrize("seed", range(2))
async def test_the_player_and_two_backends_at_once_lose_and_repeat_nothing(api, elsewhere, seed):
    stream, rng = api.play(name := await described(api, mode=v1.MODE_REAL_TIME)), random.Random(seed)
    await stream.until_chunk(0)

    async def send(who, how):
        for number in range(15):
            await how(event=v1.Event(text=f"{who} {number}", duration=span(0.1)))
            await asyncio.sleep(rng.random() / 50)

    await asyncio.gather(
        send("player", lambda **kind: told(stream, **kind)),
        send("here", lambda **kind: api.steer(name, **kind)),
        send("there", lambda **kind: elsewhere.steer(name, **kind)),
    )
    entries = await story(api, name, page_size=7)
    assert [entry.turn for entry in entries] == list(range(1, 46))
    for who in ("player", "here", "there"):
        assert [entry.text for entry in entries if who in entry.text.split()] == [f"{who} {n}" for n in range(15)]


async def test_a_player_can_neither_end_replace_nor_crowd_out_the_backends_event(api, elsewhere):
    stream = api.play(name := await described(api))
    await stream.until("attached")
    await elsewhere.steer(name, event=BOSS)
    await stream.until("notice")
    assert await refusal(stream, end_event="boss") == "FORBIDDEN"
    assert await refusal(stream, event=v1.Event(text="nothing", id="boss")) == "FORBIDDEN"
    for number in range(min(MAX_TURNS, MAX_EVENTS)):
        await told(stream, event=v1.Event(text=f"{number} {'noise ' * 300}", lasting=True))
    assert await refusal(stream, event=v1.Event(text="more")) == "STORY_FULL"
    await elsewhere.steer(name, event=v1.Event(text="the gate falls"))
    await idle(stream, [0])
    world = await state(api, name)
    assert [event.text for event in world.events if event.author == v1.AUTHOR_BACKEND] == [BOSS.text, "the gate falls"]
    assert len(world.events) == MAX_LASTING + 2 and BOSS.text in world.prompt


async def test_the_story_is_listed_either_way_and_goes_with_its_chunks(api):
    stream = api.play(name := await described(api))
    await answer(stream, "hello")
    await idle(stream, [0])
    await told(stream, event=BOSS)
    await idle(stream, range(1, 3))
    await api.steer(name, end_event="boss")
    entries = await story(api, name, page_size=2)
    assert [(entry.kind, entry.author, entry.subject, entry.text, entry.chunk) for entry in entries] == [
        (v1.STORY_ENTRY_KIND_LINE, v1.AUTHOR_PLAYER, "Troll", "hello", 0),
        (v1.STORY_ENTRY_KIND_ANSWER, v1.AUTHOR_MODEL, "Troll", "you said hello", 0),
        (v1.STORY_ENTRY_KIND_EVENT, v1.AUTHOR_MODEL, "Troll", "nods", 0),
        (v1.STORY_ENTRY_KIND_EVENT, v1.AUTHOR_PLAYER, "", BOSS.text, 1),
        (v1.STORY_ENTRY_KIND_EVENT_ENDED, v1.AUTHOR_BACKEND, "", "", 3),
    ]
    assert await story(api, name, page_size=1, newest_first=True) == entries[::-1]
    pieces = [v1.ImportSessionRequest(data=piece.data) async for piece in api.call("ExportSession", name=name)]
    assert await story(api, (await api.sessions.ImportSession(iter(pieces))).name) == entries
    assert await story(api, (await api.call("ForkSession", name=name, chunk_count=2)).name) == entries[:4]
    await api.call("RewindSession", name=name, chunk_count=1)
    assert await story(api, name) == entries[:3]


async def test_an_ejected_player_is_out_for_good_and_a_repeat_spares_the_next(site, tmp_path):
    (tmp_path / "keys.json.secret").write_text("s" * 32)
    _, here, *_ = await tenants(site, tmp_path)
    there = await site.router(keys_file=str(tmp_path / "keys.json"))
    there.metadata = here.metadata
    name = await here.create(mode=v1.MODE_REAL_TIME)
    player, spectator = await here.token(name), await here.token(name, role=v1.ROLE_SPECTATOR)
    playing, peeking, watching = player.play(name), player.watch(name), spectator.watch(name)
    for stream in (playing, peeking, watching):
        await stream.until("video")
    assert (await there.call("EjectPlayer", name=name, request_id="out")).state == v1.SESSION_STATE_PARKED
    for stream in (playing, peeking, player.play(name), player.watch(name)):
        with refused("EJECTED"):
            await stream.until(None)
    for method in ("GetSession", "GetWorldState", "ResumeSession", "ListStoryEntries", "GetThumbnail"):
        with refused("EJECTED"):
            await player.call(method, name=name)
    chunks = (await here.call("RewindSession", name=name, chunk_count=0)).chunk_count
    with refused("EJECTED"):
        await player.play(name).until(None)
    with refused("REWOUND"):  # and not ejected
        await watching.until(None)
    successor = (await there.token(name)).play(name)
    await successor.until_chunk(chunks)
    await here.call("EjectPlayer", name=name, request_id="out")
    await successor.until_chunk((await here.get(name)).chunk_count + 3)


async def test_a_cap_is_lifted_and_lowered_while_the_player_is_attached(api, elsewhere):
    stream = api.play(name := await api.create(max_duration=span(0.2)))
    await stream.send_steps(range(2)).until_state(v1.SESSION_STATE_FINISHED)
    assert (await elsewhere.update(name, max_duration=None)).state != v1.SESSION_STATE_FINISHED
    await stream.send_steps(range(2, 5)).until_chunk(4)
    assert stream.frames == await api.undisturbed(5)
    assert (await elsewhere.update(name, max_duration=span(0.3))).state == v1.SESSION_STATE_FINISHED
    with refused("SESSION_FINISHED"):
        await stream.send_steps([5]).until(None)


async def test_an_update_changes_only_what_it_names(api):
    name = await api.create(title="old", labels={"user": "guest", "tier": "free"}, max_duration=span(9))
    await api.run(name, [0])
    session = await api.update(name, "first", labels={"user": "7"})
    assert (dict(session.labels), session.title, session.max_duration) == ({"user": "7"}, "old", span(9))
    await api.update(name, labels={"user": "8"}, title="new")
    assert (await api.update(name, "first", labels={"user": "7"})).labels["user"] == "8"
    for user, found in (("guest", 0), ("7", 0), ("8", 1)):
        assert len((await api.call("ListSessions", labels={"user": user})).sessions) == found
        assert len((await api.call("ListUsageRecords", labels={"user": user})).usage_records) == found
    for words, fields in [("update_mask", {}), ("not 'sound'", {"sound": True}), ("title", {"title": "x" * 256})]:
        with refused("INVALID_ARGUMENT", words):
            await api.update(name, **fields)


async def test_sessions_are_listed_by_when_they_were_last_played(api):
    names = [await api.create() for _ in range(3)]
    for name in (names[1], names[0]):
        await api.run(name, [0])
    await api.update(names[2], title="renaming is not playing")
    listed, token = [], None
    while token != "":
        page = await api.call("ListSessions", order=v1.SESSION_ORDER_LAST_PLAYED, page_size=1, page_token=token)
        listed, token = listed + [session.name for session in page.sessions], page.next_page_token
    assert listed == names


async def test_a_thumbnail_shows_the_frame_that_is_asked_for(site, api):
    async def look(**fields):
        thumbnail = await api.call("GetThumbnail", name=name, **fields)
        picture = Image.open(io.BytesIO(thumbnail.jpeg))
        assert (picture.format, picture.size) == ("JPEG", (thumbnail.width, thumbnail.height))
        return thumbnail.frame if thumbnail.HasField("frame") else None, picture.getpixel((5, 5))[0], picture.width

    for decoder in site.decoders:
        decoder.colour = lambda frame: (8 * frame,) * 3
    name = await api.create(image=photo(200))
    assert await look() == (None, pytest.approx(200, abs=3), 64)
    await api.run(name, range(2))
    assert await look() == (first_frame(2) - 1, pytest.approx(8 * 28, abs=3), 64)
    assert await look(frame=5, max_side=16) == (5, pytest.approx(40, abs=3), 16)
    assert await look(start_image=True) == (None, pytest.approx(200, abs=3), 64)
    await api.call("RewindSession", name=name, chunk_count=1)
    assert (await look())[0] == first_frame(1) - 1
    with refused("OUT_OF_RANGE", "no frame 28"):
        await look(frame=28)
    await eventually(lambda: not site.states_held)


async def test_erasing_a_user_keeps_the_seconds_and_nothing_else(api, elsewhere):
    labels = {"user": "marta-7"}
    gone, kept, playing = [await described(api, labels=each) for each in (labels, {"user": "other"}, labels)]
    for name in (gone, kept):
        await api.run(name, [0])
    await api.call("DeleteSession", name=gone)
    await answer(stream := api.play(playing), "my name is Marta")
    await idle(stream, [0])
    await api.call("ForkSession", name=playing)
    watch, before = await api.events(labels=labels), (await api.call("ListUsageRecords")).usage_records
    with refused("INVALID_ARGUMENT", "labels are required"):
        await elsewhere.call("EraseSessions")

    erased = await elsewhere.call("EraseSessions", labels=labels, request_id="forget")
    assert (erased.session_count, erased.usage_record_count) == (2, 2)
    with refused("SESSION_NOT_FOUND"):
        await stream.until(None)
    for _ in range(2):
        await watch.until("deleted ERASED")
    after = (await api.call("ListUsageRecords")).usage_records
    assert [record.generated_seconds for record in after] == [record.generated_seconds for record in before]
    assert {record.session: dict(record.labels) for record in after} == {gone: {}, playing: {}, kept: {"user": "other"}}
    (record,) = (await api.call("ListUsageRecords", session=gone)).usage_records
    assert record.session == gone
    history = await api.events(cursor="0")
    for _ in range(2):
        await history.until("deleted ERASED")
    assert "marta" not in str(history.events).lower() and "other" in str(history.events)

    returned = await api.create(labels=labels)
    assert await api.call("EraseSessions", labels=labels, request_id="forget") == erased
    assert {session.name for session in (await api.call("ListSessions")).sessions} == {kept, returned}
