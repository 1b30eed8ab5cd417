import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from worldloom.families.pocket.autoencoder import PocketAutoencoder
from worldloom.families.pocket.reader import SHIPPED_READER, words_of
from worldloom.families.pocket.text import TEXT_DIM, PocketEncoder, read_prompt
from worldloom.families.pocket.words import WEATHER_WORDS
from worldloom.world.prompt import WorldPrompt
from worldloom_training.evaluation.examiner import EVENTS
from worldloom_training.fit_reader import examples, fit_reader
from worldloom_training.wordings import read_wordings


@pytest.mark.parametrize(
    ("text", "weather"),
    [
        *((event, weather) for weather, event in EVENTS.items()),
        ("a valley at NIGHT", "night"),
        ("a snowy day", "snow"),
        ("dark\r\n  clouds gather", "rain"),
        ("a snow storm", "snow"),
        ("a sunny meadow below snow-capped mountains", "day"),
        ("the rain stops", "day"),
        ("the fog lifts and night falls", "night"),
        ("rain turns to snow", "snow"),
        ("a train crosses the terrain, seen by a knight", None),
        ("darkness gives way to morning", "day"),
        ("an hour after nightfall", "night"),
        ("a winter storm", "snow"),
        ("the sky weeps", "rain"),
        ("the hut disappears in the fog", "fog"),
        ("the fog disappears", "day"),
        ("daylight fades", "sunset"),
        ("the baker pours the flour", None),
        ("the troll takes the dragon", None),
        ("一片草地", None),
    ],
)
def test_the_weather_is_read_from_free_text(text, weather):
    assert read_prompt(text)[0] == weather


def test_an_event_overrules_the_scene_only_if_it_names_a_weather():
    assert read_prompt(WorldPrompt(scene="a starry night", event="morning comes").render("fps"))[0] == "day"
    assert read_prompt(WorldPrompt(scene="a starry night", event="a dog barks").render("fps"))[0] == "night"


@pytest.mark.parametrize(
    ("scene", "event", "weather"),
    [
        ("A sunny meadow. A troll guards the hut. Gravity is low. Birdsong. It starts to rain.", "", "rain"),
        ("A sunny meadow. It starts to rain. The troll takes the dragon.", "The dragon sleeps.", "rain"),
        ("A meadow. It starts to rain. The rain stops.", "", "day"),
        ("A meadow at night. Morning comes.", "", "day"),
        ("A starry night. The rain stops.", "", "night"),
        ("A rainy moor. Smoke rises from the hut. No stars.", "", "rain"),
        ("A sunny meadow. Flakes begin to fall.", "", "snow"),
        ("A meadow. It starts to rain.", "Night falls. A fog rolls in. The troll waves.", "fog"),
        ("A meadow", "It snows, then the sky glows pink and amber", "sunset"),
        ("A meadow. A troll guards the hut.", "The troll takes the dragon.", None),
    ],
)
def test_the_weather_named_last_wins(scene, event, weather):
    assert read_prompt(WorldPrompt(scene=scene, event=event).render("fps"))[0] == weather


def test_every_keyword_of_the_first_release_still_names_its_weather():
    for weather, phrases in WEATHER_WORDS.items():
        for phrase in map(str.strip, phrases.split(",")):
            assert read_prompt(phrase)[0] == weather, phrase
            assert read_prompt(f"a meadow below mountains, {phrase}")[0] == weather, phrase


@pytest.mark.parametrize("name", ["dev", "held-out"])
def test_nine_in_ten_unseen_wordings_are_read_rightly(name):
    held_out, seen = read_wordings(name), {tuple(words_of(text)) for text, _ in examples()}
    assert not [text for text, _ in held_out if tuple(words_of(text)) in seen]
    for named in (True, False):
        assert np.mean([read_prompt(text)[0] == each for text, each in held_out if bool(each) == named]) >= 0.9


def test_the_shipped_reader_is_fitted_to_the_training_wordings():
    shipped = load_file(SHIPPED_READER)
    fitted = fit_reader(shipped["words"].tobytes().decode().split(), shipped["vectors"], examples())
    np.testing.assert_allclose(fitted["votes"], shipped["votes"], atol=1e-3)


def test_the_character_gives_the_coat_and_no_weather():
    prompt = WorldPrompt(scene="a blue lake", character="a night watchman in a violet cloak")
    assert read_prompt(prompt.render("tps")) == (None, "purple")
    assert read_prompt(prompt.render("fps")) == (None, "red")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text() | st.sampled_from(["The event is:", "The character is:", " rain ", " no ", " blue "])))
def test_any_text_gives_one_weather_and_one_coat(parts):
    rows = PocketEncoder(PocketAutoencoder).encode_text("".join(parts))
    assert rows.shape == (1, TEXT_DIM)
    assert rows.sum() == 2
