import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worldloom.model.pocket.text import TEXT_DIM, PocketTextEncoder, read_prompt
from worldloom.training.evaluation.examiner import EVENTS
from worldloom.world.prompt import Prompt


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
        ("一片草地", None),
    ],
)
def test_the_weather_is_read_from_free_text(text, weather):
    assert read_prompt(text)[0] == weather


def test_an_event_overrules_the_scene_only_if_it_names_a_weather():
    assert read_prompt(Prompt(scene="a starry night", event="morning comes").render("fps"))[0] == "day"
    assert read_prompt(Prompt(scene="a starry night", event="a dog barks").render("fps"))[0] == "night"


def test_the_character_gives_the_coat_and_no_weather():
    prompt = Prompt(scene="a blue lake", character="a night watchman in a violet cloak")
    assert read_prompt(prompt.render("tps")) == (None, "purple")
    assert read_prompt(prompt.render("fps")) == (None, "red")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text() | st.sampled_from(["The event is:", "The character is:", " rain ", " no ", " blue "])))
def test_any_text_gives_one_weather_and_one_coat(parts):
    rows = PocketTextEncoder().encode("".join(parts))
    assert rows.shape == (1, TEXT_DIM)
    assert rows.sum() == 2
