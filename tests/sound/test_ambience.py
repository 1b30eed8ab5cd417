import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worldloom.model.sound import SOUNDS
from worldloom.world.prompt import WorldPrompt
from worldloom_training.sound.measure import clauses_read, only
from worldloom_training.sound.words import PHRASES, listed


def heard(model, prompt, before=()):
    return {sound for sound, level in zip(SOUNDS, model.ambience(prompt, before), strict=True) if level}


@pytest.mark.parametrize(
    ("text", "sounds"),
    [
        ("It starts to rain.", "rain"),
        ("make it rain!", "rain"),
        ("a valley at NIGHT", "night"),
        ("a snowy day", "snow"),
        ("dark\r\n  clouds gather", "rain"),
        ("a snow storm", "snow"),
        ("snow begins to fall", "snow"),
        ("a sunny meadow below snow-capped mountains", "day"),
        ("the rain stops", "day"),
        ("it stops raining", "day"),
        ("stop the rain", "day"),
        ("the walker stops in the rain", "rain"),
        ("the fog lifts and night falls", "night"),
        ("rain turns to snow", "snow"),
        ("It rains. Later the rain stops. Then night falls.", "night"),
        ("Night falls. The rain stops.", "night"),
        ("a campfire beside a river at night, in a strong wind", "fire water night wind"),
        ("an old stone bridge over a fast mountain stream with mossy rocks under a starry sky", "water night"),
        ("the dragon breathes fire", "fire"),
        ("a path winds past a fire truck", ""),
        ("a train crosses the terrain, seen by a knight", ""),
        ("一片草地 🌧", ""),
        ("", ""),
    ],
)
def test_sounds_are_read_from_free_text(model, text, sounds):
    assert heard(model, text) == set(sounds.split())


def test_every_taught_phrase_is_read_alone_and_in_a_sentence(model):
    for (kind, _), phrases in PHRASES.items():
        expected = {"sunset": {"day"}, "fog": set()}.get(kind, {kind})
        for phrase in listed(phrases):
            for text in (phrase, f"a wide meadow with {phrase} behind a lighthouse"):
                assert heard(model, text) == expected, text


def test_fresh_random_clauses_are_read(model):
    assert clauses_read(model, 500) > 0.96


@pytest.mark.parametrize(
    ("scene", "event", "sounds"),
    [
        ("a starry night", "morning comes", "day"),
        ("a starry night", "a dog barks", "night"),
        ("a hut in the rain. A fire burns", "the rain stops", "day fire"),
        ("a campfire by a lake", "It starts to rain. The fire goes out", "rain water"),
        ("a meadow", "", ""),
    ],
)
def test_events_overrule_the_scene_and_the_character_is_silent(model, scene, event, sounds):
    prompt = WorldPrompt(scene=scene, character="a night watchman with hair like fire", event=event)
    assert heard(model, prompt.render("tps")) == set(sounds.split())


def test_weather_stays_until_another_is_named_but_water_and_fire_do_not(model):
    before = only("rain", "water", "fire", "wind")
    assert model.ambience("a meadow", before) == only("rain")
    assert heard(model, "the wind rises", before) == {"rain", "wind"}
    assert heard(model, "night falls", before) == {"night"}
    assert heard(model, "a thick fog rolls in", before) == set()


def test_the_pictures_own_reading_of_the_weather_is_followed(model):
    assert model.ambience("the heavens open", only("night"), "rain") == model.ambience("rain")
    assert model.ambience("heavy rain by a lake", (), "rain") == model.ambience("heavy rain by a lake")
    assert model.ambience("a storm of applause", only("night"), "") == only("night")
    assert model.ambience("rain", only("night"), "fog") == only()


def test_adjectives_set_the_level(model):
    light, plain, heavy = (model.ambience(text)[SOUNDS.index("rain")] for text in ("light rain", "rain", "heavy rain"))
    assert 0 < light < plain < heavy == 1


@settings(derandomize=True, deadline=None, max_examples=50)
@given(parts=st.lists(st.text() | st.sampled_from(["The event is:", "The character is:", " rain ", " no ", " fire "])))
def test_any_text_gives_levels_that_a_repeat_keeps(model, parts):
    levels = model.ambience("".join(parts))
    assert len(levels) == len(SOUNDS) and all(0 <= level <= 1 for level in levels)
    assert model.ambience("".join(parts), levels) == levels
