"""Speech becomes what the same words would become if they were typed."""

import pytest

from tests.router.test_stories import described, idle, state, tell, told
from worldloom import v1

WORDS = "brings a leaf"
TYPED = {
    "passing": ({}, {"event": v1.Event(text=WORDS)}),
    "lasting": ({"lasting": True}, {"event": v1.Event(text=WORDS, lasting=True)}),
    "line": ({"subject": "troll"}, {"approach": v1.Approach(subject="troll", line=WORDS)}),
    "deed": ({"subject": "troll", "deed": True}, {"approach": v1.Approach(subject="troll", deed=WORDS)}),
}


@pytest.mark.parametrize(("mode", "typed"), TYPED.values(), ids=TYPED)
async def test_spoken_words_have_the_effect_of_typed_ones(api, mode, typed):
    async def outcome(**request):
        stream = api.play(name := await described(api))
        stream.send(**request)
        await stream.until("input_ack")
        if "subject" in mode and not any(notice.HasField("reaction") for notice in stream.of("notice")):
            await stream.until("notice", lambda notice: notice.HasField("reaction"))
        await idle(stream, range(1))
        entries = (await api.call("ListStoryEntries", name=name)).story_entries
        heard = [notice.heard for notice in stream.of("notice") if notice.HasField("heard")]
        after = await state(api, name)
        await api.call("DeleteSession", name=name)
        return heard, list(entries), list(after.events), list(after.facts)

    _, *expected = await outcome(story=v1.StoryInput(**typed))
    recorded = await outcome(story=v1.StoryInput(recording=v1.Recording(file=WORDS.encode(), **mode)))
    live = await outcome(speech=v1.SpeechPiece(file_part=WORDS.encode(), end=True, **mode))
    assert recorded == live == ([v1.Heard(text=WORDS, **mode)], *expected)


async def test_a_senseless_or_changing_mode_is_refused_by_name(api):
    stream = api.play(name := await described(api))
    for words, mode in (
        ("a deed needs a subject", {"deed": True}),
        ("a deed needs a subject", {"deed": True, "lasting": True}),
        ("only an event can be lasting", {"subject": "troll", "lasting": True}),
        ("only an event can be lasting", {"subject": "troll", "lasting": True, "deed": True}),
        ("has no persona", {"subject": "rock", "deed": True}),
    ):
        tell(stream, recording=v1.Recording(file=b"hello", **mode))
        stream.send(speech=v1.SpeechPiece(file_part=b"hello", end=True, **mode))
        for _ in range(2):
            refusal = await stream.until("input_refused")
            assert refusal.reason == "INVALID_ARGUMENT" and words in refusal.message
    stream.send(speech=v1.SpeechPiece(file_part=b"night "))
    stream.send(speech=v1.SpeechPiece(file_part=b"falls", lasting=True, end=True))
    assert "the speech changed" in (await stream.until("input_refused")).message
    await told(stream, event=v1.Event(text="it hails"))
    assert [entry.text for entry in (await api.call("ListStoryEntries", name=name)).story_entries] == ["it hails"]
