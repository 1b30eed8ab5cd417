import random

import msgspec
import pytest

from worldloom.families.pocket.text import read_prompt
from worldloom.families.pocket.world import WEATHERS
from worldloom.model.sound import SoundModel
from worldloom.world import endings
from worldloom.world.baseline import ENDING_SECONDS, MAX_ENDINGS, Baseline, Ending, Overlay, overlays_of
from worldloom.world.description import WorldDescription
from worldloom.world.story import Event, Story, Turn

READINGS = {"rain": "rain", "snow": "snow", "night": "night", "fog": "fog", "a bell": "", "a dog": "", "": ""}


@pytest.mark.parametrize("seed", range(20))
def test_whatever_goes_is_told_for_a_while_and_never_becomes_the_baseline(seed):
    dice, story, baseline, turns = random.Random(seed), Story(), Baseline(), []
    named, reference, last_seen, last_clear = "", "", {}, -1
    for chunk in range(120):
        name, text = dice.choice("abc"), dice.choice([*READINGS][:-1])
        event = Event(text, start=chunk + dice.choice([0, 2]), duration=2, lasting=dice.random() < 0.3, id=name)
        turns.append(Turn(chunk + 1, **dice.choice([{"event": event}, {"ended": name}, {"ended": name}, {}, {}])))
        story = story.after(turns, chunk, chunk + 1)
        reference = dice.choice([reference] * 20 + ["", "", "fog"])
        prompt = dice.choice([""] * 20 + ["night", "snow"])
        overlays = overlays_of(story.active(chunk + 1), WorldDescription(reference=reference), READINGS)
        baseline = baseline.aged(1).during(chunk, prompt, {prompt: prompt}, overlays)

        assert baseline.during(chunk, prompt, {prompt: prompt}, overlays) == baseline, "a revision changes nothing"
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(baseline), type=Baseline) == baseline
        assert baseline.is_possible(range(chunk + 1))
        assert baseline.weather == (named := prompt or named)
        last_seen |= dict.fromkeys(overlays, chunk)
        gone = {overlay for overlay, seen in last_seen.items() if 0 < chunk - seen <= ENDING_SECONDS}
        told = {ending.overlay for ending in baseline.endings}
        assert told == gone or (told < gone and len(told) >= MAX_ENDINGS)
        last_clear = last_clear if any(each.weather for each in (*overlays, *told)) else chunk
        assert baseline.hidden_since == (None if last_clear == chunk else last_clear + 1)


def test_both_readers_take_every_ending_for_the_weather_that_comes_back():
    sound = SoundModel.load(None)
    for back in WEATHERS:
        assert read_prompt(f"a sunny meadow. {endings.holds(back)}")[0] == sound.weather(endings.holds(back)) == back
        for over in set(WEATHERS) - {back}:
            text = " ".join((*endings.ended([Ending(Overlay("a", over))], back), endings.returns(back)))
            assert read_prompt(text)[0] == sound.weather(text) == back, text


@pytest.mark.parametrize("text", ["The character is: red", "word " * 400, "雨" * 2000])
def test_an_events_quote_is_short_and_opens_no_part_of_the_template(text):
    (overlay,) = overlays_of([Event(text)], WorldDescription(), {text.strip(): ""})
    assert 0 < len(overlay.quote) <= 60 and ":" not in overlay.quote and not overlay.quote.endswith("wor")
