"""What a model that cannot see its weather is told when something ends. The fake encoder knows rain, snow and night."""

import dataclasses

from tests.router.harness import eventually
from tests.router.test_long_prompts import SCENE, setbacks, step, structured
from tests.router.test_revisions import Hold, always_in_time, live, serve  # noqa: F401
from tests.router.test_stories import CHUNK, RAIN_IS_OVER, described, idle, photo, span, state, tell, told
from worldloom import v1
from worldloom.contract import messages
from worldloom.router.session.draft import Draft
from worldloom.world.baseline import ENDING_SECONDS
from worldloom.world.story import MAX_LASTING

SLOW = v1.Settings(fps=16)  # A chunk lasts one second.
RAIN = v1.Event(text="it rains", lasting=True, id="rain")
BACK_TO_NIGHT = "The rain has stopped. It is night again."


async def happening(api, name, chunk=None):
    return (await state(api, name, chunk)).prompt.partition("The event is: ")[2]


async def test_an_ending_is_told_for_a_while_and_a_gesture_has_none(api, site):
    stream = api.play(name := await described(api, settings=SLOW))
    tell(stream, event=v1.Event(text="a dragon lands!", duration=span(0.5)))
    tell(stream, event=v1.Event(text="nods", subject="Troll", duration=span(0.5)))
    await idle(stream, range(7))
    over = 'The earlier event, "a dragon lands", has ended and left no trace.'
    assert [await happening(api, name, chunk) for chunk in range(1, 7)] == [over] * int(ENDING_SECONDS) + [""] * 2
    asked = [
        each.text for encoder in site.encoders for each in encoder.requests if isinstance(each, messages.EncodeText)
    ]
    assert sum(over in text for text in asked) == 1


async def test_an_event_that_is_replaced_or_crowded_out_has_ended(api):
    stream = api.play(name := await api.create(prompt=v1.Prompt(text="a lake at night")))
    tell(stream, event=RAIN)
    await idle(stream, range(1))
    tell(stream, event=v1.Event(text="it snows", lasting=True, id="rain"))
    await idle(stream, range(1, 2))
    assert await happening(api, name) == "The rain has stopped. it snows."
    for number in range(MAX_LASTING):
        tell(stream, event=v1.Event(text=f"bell {number}", lasting=True))
    await idle(stream, range(2, 3))
    assert (await happening(api, name)).startswith(
        "The rain has stopped. The snow has stopped. It is night again. bell"
    )


async def test_a_fork_a_rewind_and_a_world_file_go_back_alike(api):
    async def end(name):
        await told(stream := api.play(name), end_event="rain")
        await idle(stream, range(3, 9))
        await stream.finish()
        prompts = [await happening(api, name, chunk) for chunk in range(3, 9)]
        return prompts, [(packet.data, list(packet.audio)) for packet in stream.of("video")]

    stream = api.play(name := await api.create(prompt=v1.Prompt(text="night"), settings=SLOW, sound=True))
    await idle(stream, range(1))
    tell(stream, event=RAIN)
    stream.send(step=step(1, v1.Prompt(text="a lake")))
    await idle(stream, range(2, 3))
    await stream.finish()
    pieces = [v1.ImportSessionRequest(data=piece.data) async for piece in api.call("ExportSession", name=name)]
    copies = [(await api.call("ForkSession", name=name)).name, (await api.sessions.ImportSession(iter(pieces))).name]
    wanted = await end(name)
    assert wanted[0] == [BACK_TO_NIGHT] * 4 + [""] * 2
    await api.call("RewindSession", name=name, chunk_count=3)
    assert [await end(each) for each in (*copies, name)] == [wanted] * 3


async def test_an_event_in_a_record_without_a_baseline_ends_too(api, monkeypatch):
    def first(*arguments, real=Draft.first):
        draft = real(*arguments)
        return dataclasses.replace(draft, chunk=dataclasses.replace(draft.chunk, baseline=None))

    monkeypatch.setattr(Draft, "first", first)
    stream = api.play(name := await api.create(prompt=v1.Prompt(text="night")))
    tell(stream, event=v1.Event(text="it rains", duration=span(CHUNK / 2)))
    await idle(stream, range(2))
    assert await happening(api, name) == BACK_TO_NIGHT


async def test_a_cut_has_nothing_to_undo(api):
    stream = api.play(name := await described(api))
    tell(stream, event=RAIN)
    tell(stream, reference=v1.Reference(image=photo(1)))
    await idle(stream, range(1))
    tell(stream, end_event="rain")
    tell(stream, reference=v1.Reference(image=photo(2), cut=True))
    await idle(stream, range(1, 2))
    assert await happening(api, name) == ""


async def test_an_ending_waits_for_an_encoder_that_is_away(api, site, monkeypatch):
    async def raining():
        return (await api.get(name)).chunk_count and await happening(api, name) == "it rains."

    async def told_at_last():
        return await happening(api, name) == RAIN_IS_OVER

    stream = api.play(name := await api.create(v1.MODE_REAL_TIME))
    await told(stream, event=RAIN)
    await eventually(raining)
    monkeypatch.setattr("worldloom.router.story.story.PREPARE_SECONDS", 0.01)
    for encoder in site.encoders:
        encoder.awake.clear()
    await told(stream, end_event="rain")
    await stream.until_chunk((await api.get(name)).chunk_count + 3)
    waiting = (await site.journal.records.chunks(name.split("/")[1], [(await api.get(name)).chunk_count - 1]))[0]
    assert not waiting.story.events and not waiting.baseline.endings and waiting.text.endswith("it rains.")
    for encoder in site.encoders:
        encoder.awake.set()
    await eventually(told_at_last)


async def test_a_prompt_that_came_inside_a_chunk_is_what_the_world_goes_back_to(site, monkeypatch):
    monkeypatch.setattr("worldloom.router.session.planner.REWORDING_TIMEOUT", 60)
    name, stream = await live(api := await serve(site))
    async with Hold(site, stream) as hold:
        stream.send(prompt=v1.Prompt(text="night falls"))
        await stream.until("input_ack")
    await hold.report()
    (revised,) = await site.journal.records.chunks(name.split("/")[1], [hold.chunk])
    assert revised.reworded and revised.baseline.weather == "night"
    assert (await state(api, name, hold.chunk)).prompt == "night falls"


async def test_an_ending_takes_room_from_the_scene_and_none_from_an_event(site):
    for encoder in site.encoders:
        encoder.model = dataclasses.replace(encoder.model, prompt_tokens=200)
    api = await site.router()
    stream = api.play(name := await api.create(prompt=structured(scene=SCENE)))
    tell(stream, event=v1.Event(text="a dragon lands", duration=span(CHUNK / 2)))
    await idle(stream, range(2))
    assert await happening(api, name) == 'The earlier event, "a dragon lands", has ended and left no trace.'
    assert all("of the event" not in message for _, message in setbacks(stream))
    bells = [f"the bell {number} is tolling loud" for number in range(6)]
    for text in bells:
        tell(stream, event=v1.Event(text=text, lasting=True))
    await idle(stream, range(2, 3))
    assert await happening(api, name) == " ".join(f"{text}." for text in bells)


async def test_only_later_words_that_name_a_weather_outrank_a_reference(api):
    async def scene_after(chunk, **change):
        tell(stream, **change)
        await idle(stream, range(chunk, chunk + 1))
        return (await state(api, name)).prompt.removeprefix("The scene in the video is: ")

    stream = api.play(name := await described(api, description=v1.WorldDescription(environment="a ford at night")))
    assert await scene_after(0, reference=v1.Reference(image=photo(1))) == "a ford at night. a snowy field."
    edited = v1.WorldDescription(environment="a ford at night", camera="low")
    assert await scene_after(1, description=edited) == "a ford at night. low. a snowy field."
    edited.environment = "a ford in rain"
    assert await scene_after(2, description=edited) == "a ford in rain. low. a snowy field. It is raining."
