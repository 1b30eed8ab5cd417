"""What a narrowed token may put into a world, and what no token may read."""

import pytest

from tests.router.harness import refused, step
from tests.router.test_stories import described, idle, photo, state
from worldloom import v1

SCOPES = ("controls", "prompts", "events", "speech", "pictures")
PIECE = {"file_part": b"hello\n", "end": True}
# Every input of a real-time stream that reaches the world, with the scopes that it needs.
INPUTS = [
    ({"controls"}, {"controls": v1.Controls(keys=[v1.KEY_FORWARD], perspective=v1.PERSPECTIVE_THIRD_PERSON)}),
    ({"controls"}, {"suspend": v1.Suspend(suspended=True)}),
    ({"prompts"}, {"prompt": v1.Prompt(text="a desert")}),
    ({"events"}, {"story": v1.StoryInput(event=v1.Event(text="it rains", id="rain", lasting=True))}),
    ({"events"}, {"story": v1.StoryInput(end_event="rain")}),
    ({"events"}, {"story": v1.StoryInput(approach=v1.Approach(subject="troll", deed="bows"))}),
    ({"speech"}, {"story": v1.StoryInput(approach=v1.Approach(subject="troll", line="hello"))}),
    ({"speech"}, {"story": v1.StoryInput(recording=v1.Recording(file=b"hello", subject="troll"))}),
    ({"speech"}, {"speech": v1.SpeechPiece(**PIECE, subject="troll")}),
    ({"speech", "events"}, {"story": v1.StoryInput(recording=v1.Recording(file=b"it rains"))}),
    ({"speech", "events"}, {"speech": v1.SpeechPiece(**PIECE)}),
    ({"speech", "events"}, {"story": v1.StoryInput(recording=v1.Recording(file=b"bows", subject="troll", deed=True))}),
    ({"speech", "events"}, {"speech": v1.SpeechPiece(**PIECE, subject="troll", deed=True)}),
    ({"pictures"}, {"story": v1.StoryInput(reference=v1.Reference(image=photo(1)))}),
    ({"pictures"}, {"story": v1.StoryInput(reference=v1.Reference(image=photo(1), cut=True))}),
    ({"an API key"}, {"story": v1.StoryInput(description=v1.WorldDescription(environment="x"))}),
]


def test_every_kind_of_input_is_listed():
    """A new kind fails here until it has been given a scope."""
    harmless = {"attach", "key_frame", "bitrate", "frame_ack"}
    kinds = {field.name for field in v1.PlayRequest.DESCRIPTOR.oneofs_by_name["input"].fields}
    assert kinds == {kind for _, fields in INPUTS for kind in fields} | harmless | {"step"}
    story_kinds = {field.name for field in v1.StoryInput.DESCRIPTOR.oneofs_by_name["kind"].fields}
    assert story_kinds == {fields["story"].WhichOneof("kind") for _, fields in INPUTS if "story" in fields}


@pytest.mark.parametrize("scopes", [*({scope} for scope in SCOPES), {"speech", "events"}, set(SCOPES)], ids=sorted)
async def test_a_token_sends_what_its_scopes_cover_and_nothing_else(api, scopes):
    name = await described(api, mode=v1.MODE_REAL_TIME)
    stream = (await api.token(name, *scopes)).play(name)
    assert {v1.TokenScope.Name(each)[12:].lower() for each in (await stream.until("attached")).scopes} == scopes
    for needed, fields in INPUTS:
        before, sequence = (await api.call("ListStoryEntries", name=name), await api.get(name)), stream.send(**fields)
        if needed <= scopes and "suspend" in fields:
            await stream.until_state(v1.SESSION_STATE_PAUSED)
            stream.send(suspend=v1.Suspend(suspended=False))
        elif needed <= scopes:
            kind, field = ("video", "input_sequence") if "controls" in fields else ("input_ack", "sequence")
            await stream.until(kind, lambda message, field=field, sent=sequence: getattr(message, field) == sent)
        else:
            refusal = await stream.until("input_refused")
            assert (refusal.sequence, refusal.reason) == (sequence, "FORBIDDEN")
            assert (await api.get(name)).prompt == before[1].prompt
    await stream.until("chunk")
    authors = {entry.author for entry in (await api.call("ListStoryEntries", name=name)).story_entries}
    assert (v1.AUTHOR_PLAYER in authors) == bool(scopes & {"events", "speech", "pictures"})
    assert any(packet.action.forward for packet in stream.of("video")) == ("controls" in scopes)


async def test_a_step_needs_controls_and_its_prompt_needs_prompts(api):
    name = await api.create()
    talker, walker = await api.token(name, "prompts"), await api.token(name, "controls")
    with refused("FORBIDDEN", "'controls'"):
        await talker.run(name, [0])
    with refused("FORBIDDEN", "'controls'"):
        await talker.call("PauseSession", name=name)
    await walker.run(name, range(2))
    stream = walker.play(name)
    stream.send(step=step(2))
    with refused("FORBIDDEN", "'prompts'"):
        await stream.until(None)
    assert (await api.get(name)).chunk_count == 2


async def test_a_token_is_refused_unless_its_scopes_are_clear(api):
    name = await api.create()
    for words, fields in [
        ("UNSPECIFIED", {"role": v1.ROLE_PLAYER, "scopes": [0]}),
        ("unknown value 99", {"role": v1.ROLE_PLAYER, "scopes": [99]}),
        ("spectator", {"role": v1.ROLE_SPECTATOR, "scopes": [v1.TOKEN_SCOPE_CONTROLS]}),
    ]:
        with refused("INVALID_ARGUMENT", words):
            await api.call("CreateSessionToken", name=name, **fields)
    assert len((await api.call("CreateSessionToken", name=name, role=v1.ROLE_PLAYER)).scopes) == len(SCOPES)


async def test_no_token_reads_a_persona(api):
    holder = await api.token(name := await described(api))
    stream, answers = holder.play(name), [await state(holder, name)]
    await idle(stream, [0])
    answers += [
        stream.of("attached")[0].session,
        await state(holder, name),
        await holder.call("PauseSession", name=name),
    ]
    for message in answers:
        assert [(each.persona, each.has_persona) for each in message.description.subjects] == [("", True), ("", False)]
        assert "wants a gift" not in str(message)
    assert (await api.get(name)).description.subjects[0].persona == "wants a gift"
