"""Words that the model cannot read are reported or refused. The fake encoder takes four characters for a token."""

import dataclasses

import pytest

from tests.router.harness import refused
from tests.router.test_stories import described, idle, span, state, tell, told
from worldloom import v1
from worldloom.contract import messages
from worldloom.contract.errors import Code, StageError
from worldloom.router import to_proto
from worldloom.router.api import prompt_checks
from worldloom.world.prompt import WorldPrompt
from worldloom.world.story import MAX_LASTING

LIMIT = 200
SCENE = " ".join(f"oak{n}" for n in range(300))
TEMPLATED = f"The scene in the video is: {SCENE}. The event is: night falls."


@pytest.fixture
async def limited(site):
    for encoder in site.encoders:
        encoder.model = dataclasses.replace(encoder.model, prompt_tokens=LIMIT)
    return await site.router()


def setbacks(stream):
    return [(each.setback.reason, each.setback.message) for each in stream.of("notice") if each.HasField("setback")]


def structured(**parts):
    return v1.Prompt(structured=v1.StructuredPrompt(**parts))


def step(chunk, prompt):
    return v1.Step(chunk=chunk, actions=[v1.Action()] * 4, prompt=prompt)


@pytest.mark.parametrize("prompt", [v1.Prompt(text=TEMPLATED), structured(scene=SCENE, event="night falls")])
@pytest.mark.parametrize("given", ["at the start", "in a step", "in real time"])
async def test_the_event_is_kept_and_the_player_is_told_once(limited, prompt, given):
    if given == "in real time":
        stream = limited.play(name := await limited.create(v1.MODE_REAL_TIME))
        sequence = stream.send(prompt=prompt)
        chunk = (await stream.until("video", lambda packet: packet.input_sequence == sequence)).chunk
        await stream.until_chunk(chunk + 2)
    else:
        stream = limited.play(name := await limited.create(**({"prompt": prompt} if given == "at the start" else {})))
        stream.send(step=step(0, prompt if given == "in a step" else None))
        await idle(stream, range(1, 3))
    text = (await state(limited, name)).prompt
    assert text.startswith("The scene in the video is: oak0 oak1 ") and text.endswith(" The event is: night falls.")
    assert 1 + len(text) // 4 <= LIMIT
    ((reason, message),) = setbacks(stream)
    kept = text.removeprefix("The scene in the video is: ").partition(" The event")[0]
    assert reason == "PROMPT_SHORTENED" and f"{len(SCENE) - len(kept):,} characters of the scene" in message


async def test_a_prompt_that_just_fits_is_read_whole_though_its_words_add_up_to_more(limited):
    text = SCENE[: 4 * LIMIT - 1]
    await idle(stream := limited.play(name := await limited.create(prompt=v1.Prompt(text=text))), range(1))
    assert (await state(limited, name)).prompt == text and not setbacks(stream)


async def test_raw_text_that_cannot_be_cut_is_refused_by_name(limited):
    words, raw = f"the prompt has {1 + len(SCENE) // 4} tokens and", v1.Prompt(text=SCENE)
    with refused("INVALID_ARGUMENT", words):
        await limited.create(prompt=raw)
    for mode, message in (v1.MODE_STEPPED, {"step": step(0, raw)}), (v1.MODE_REAL_TIME, {"prompt": raw}):
        stream = limited.play(name := await limited.create(mode))
        stream.send(**message)
        with refused("INVALID_ARGUMENT", words):
            await stream.until(None)
        assert (await limited.get(name)).prompt.text == "a lake"


async def test_a_negative_prompt_is_read_whole_or_refused_or_reported(limited):
    with refused("INVALID_ARGUMENT", "negative_prompt has"):
        await limited.create(settings=v1.Settings(guidance=2, negative_prompt=SCENE))
    for guidance, reasons in (2, []), (1, ["NEGATIVE_PROMPT_UNREAD"]):
        stream = limited.play(await limited.create(settings=v1.Settings(guidance=guidance, negative_prompt="blur")))
        await idle(stream, range(2))
        assert [reason for reason, _ in setbacks(stream)] == reasons


async def test_text_that_no_encoder_could_count_at_first_is_reported_when_it_plays(limited, monkeypatch):
    async def asleep(*_):
        pass

    monkeypatch.setattr(prompt_checks, "_check", asleep)
    name = await limited.create(prompt=v1.Prompt(text=SCENE), settings=v1.Settings(guidance=2, negative_prompt=SCENE))
    await idle(stream := limited.play(name), range(1))
    assert [reason for reason, _ in setbacks(stream)] == ["PROMPT_SHORTENED", "NEGATIVE_PROMPT_UNREAD"]


async def test_a_long_event_takes_its_room_from_a_described_scene(limited):
    name = await described(limited, description=v1.WorldDescription(environment=SCENE))
    event = " ".join(["the bell rings"] * 25) + "."
    await told(stream := limited.play(name), event=v1.Event(text=event))
    await idle(stream, range(1))
    assert (await state(limited, name)).prompt.endswith(f"The event is: {event}")
    ((_, message),) = setbacks(stream)
    assert "of the scene" in message and "of the event" not in message


async def test_without_a_token_limit_a_full_prompt_does_not_crowd_out_an_event(api):
    name = await api.create(prompt=v1.Prompt(text="tree " * 1600))
    event = "it rains " * 222 + "on"
    await told(stream := api.play(name), event=v1.Event(text=event))
    await idle(stream, range(1))
    assert len(event) == 2000 and (await state(api, name)).prompt.endswith(f"{event}.")
    assert [reason for reason, _ in setbacks(stream)] == ["PROMPT_SHORTENED"]
    tell(stream, event=v1.Event(text=f"{event}!"))
    assert "2,001 characters and the limit is 2,000" in (await stream.until("input_refused")).message


async def test_a_lasting_event_that_later_ones_displace_is_reported(api):
    stream = api.play(await api.create())
    for number in range(MAX_LASTING + 1):
        tell(stream, event=v1.Event(text=f"bell {number}", lasting=True))
    await idle(stream, range(2))
    ((reason, message),) = setbacks(stream)
    assert reason == "EVENT_ENDED" and message.endswith(": 'bell 0'")


async def test_a_stored_prompt_of_revision_0_is_read_as_it_was_until_it_changes(limited, site):
    model = await site.journal.worlds.get((await limited.create()).removeprefix("sessions/"))
    start = dataclasses.replace(model.start, prompt=WorldPrompt(TEMPLATED))
    world = await site.journal.worlds.create(model.tenant, start, await site.journal.records.image(model.id), {})
    stream = limited.play(name := f"sessions/{world.id}")
    for chunk, text in enumerate([TEMPLATED, TEMPLATED.replace("night", "snow")]):
        stream.send(step=step(chunk, v1.Prompt(text=text)))
    await stream.finish()
    assert (await state(limited, name, 0)).prompt == TEMPLATED
    assert len(shortened := (await state(limited, name, 1)).prompt) < 4 * LIMIT and shortened.endswith("snow falls.")
    asked = [
        request for encoder in site.encoders for request in encoder.requests if hasattr(request, "rebuilt_tokenizer")
    ]
    assert asked and all(request.rebuilt_tokenizer for request in asked)
    unread, cut = (message for _, message in setbacks(stream))
    assert f"last {1 + len(TEMPLATED) // 4 - LIMIT} are left out" in unread and "of the scene" in cut


async def test_a_steady_prompt_is_counted_only_once(limited, site):
    stream = limited.play(await limited.create(prompt=v1.Prompt(text=TEMPLATED)))
    await idle(stream, range(2))
    asked = sum(encoder.count(messages.CountTokens) for encoder in site.encoders)
    await idle(stream, range(2, 12))
    assert not any(getattr(each, "rebuilt_tokenizer", False) for encoder in site.encoders for each in encoder.requests)
    assert sum(encoder.count(messages.CountTokens) for encoder in site.encoders) == asked


async def test_the_state_before_the_first_chunk(api, site):
    name = await described(api, prompt=structured(scene="a lake"))
    start = (await site.journal.worlds.get(name.removeprefix("sessions/"))).start
    message = to_proto.start_state_message(start, secrets=True)
    assert (message.chunk, message.prompt) == (-1, "The scene in the video is: a lake.")
    assert message.description.environment == "a bridge" and message.HasField("pose")


async def test_an_event_that_passes_while_the_encoder_is_away_is_reported(api, site):
    def refuse_bells(request):
        if isinstance(request, messages.EncodeText) and "bell" in request.text:
            raise StageError(Code.INTERNAL, "no bells")

    for encoder in site.encoders:
        encoder.before = refuse_bells
    stream = api.play(await api.create(v1.MODE_REAL_TIME))
    await stream.until_chunk(0)
    tell(stream, event=v1.Event(text="a bell rings", duration=span(0.2)))
    setback = (await stream.until("notice")).setback
    assert setback.reason == "EVENT_MISSED" and "'a bell rings'" in setback.message
