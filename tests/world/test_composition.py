import re
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worldloom.world import composition
from worldloom.world.composition import _WORD, PromptParts, whole_text
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.prompt import SENTENCE_TEMPLATE, PromptTemplate, WorldPrompt
from worldloom.world.story import Event

seeded = settings(derandomize=True, max_examples=60, deadline=None)
texts = st.lists(st.sampled_from(["a", "lighthouse", "森林" * 30, "x" * 70, "end.", "\n"]), max_size=60).map(" ".join)
subjects = st.builds(Subject, st.just("Troll"), texts, st.dictionaries(texts, texts, max_size=1), player=st.booleans())
descriptions = st.builds(
    WorldDescription, texts.map("a {}".format), st.lists(subjects, max_size=5).map(tuple), st.lists(texts).map(tuple)
)
events = st.lists(st.builds(Event, texts.map("b {}".format)), max_size=12)
prompts = st.builds(WorldPrompt, scene=texts, character=texts, event=texts) | st.builds(
    WorldPrompt, texts.map("raw {}".format)
)


def cost(word):
    return 1 + len(word) // 5


def tokens(text):
    return sum(cost(word.strip()) for word in _WORD.findall(text))


def composed_from(prompt, description, events, perspective, limit, cost, template=SENTENCE_TEMPLATE):
    return composition.compose(PromptParts(prompt, description, events, perspective, template), limit, cost)


def compose(*parts):
    return composed_from(*parts).text


def letters(text):
    """Without the template and the punctuation that composing adds."""
    return Counter(filter(str.isalnum, re.sub("The (scene in the video|character|event) is:", "", text)))


@seeded
@given(prompts, descriptions, events, events, st.sampled_from(["fps", "tps"]), st.integers(40, 511))
def test_in_revision_0_it_fits_and_events_leave_the_rest_alone(prompt, description, some, others, perspective, limit):
    one, other = (compose(prompt, description, each, perspective, limit, cost) for each in (some, others))
    assert tokens(one) <= limit
    assert one.partition("The event is:")[0].strip() == other.partition("The event is:")[0].strip()


@seeded
@given(prompts, events, st.sampled_from(["fps", "tps"]))
def test_in_revision_0_a_prompt_without_a_description_is_never_cut(prompt, some, perspective):
    assert compose(prompt, WorldDescription(), (), perspective, 20, cost) == prompt.render(perspective)
    lasting = WorldPrompt(prompt.text, prompt.scene, prompt.character).render(perspective)
    assert compose(prompt, WorldDescription(), some, perspective, 20, cost).startswith(lasting)


def test_every_part_has_its_place():
    troll, hero = Subject("Troll", "mossy.", {"mood": "grumpy"}, "a secret"), Subject("Ann", "in blue", player=True)
    world = WorldDescription("A bridge", (troll, hero), ("Nobody swims",), "Dusk", "Wide shot", "snow")
    scene = "The scene in the video is: A bridge. Troll, mossy, mood grumpy. Nobody swims. Wide shot. Dusk. snow."
    assert compose(WorldPrompt(), world, (), "fps", 511, cost) == scene
    assert (
        compose(WorldPrompt(event="a bell"), world, [Event("roars!", "Troll")], "tps", 511, cost)
        == f"{scene} The character is: Ann, in blue. The event is: a bell. Troll roars!"
    )


def test_in_a_crowd_the_newest_events_and_the_place_stay_whole():
    world = WorldDescription("A stone bridge", laws=tuple(f"law {n} says that all is well here" for n in range(32)))
    text = compose(WorldPrompt(), world, [Event(f"bell {n} rings out loud") for n in range(40)], "fps", 200, cost)
    assert "A stone bridge. law 0 says that all is well here." in text and "law 31" not in text
    assert text.endswith("bell 38 rings out loud. bell 39 rings out loud.") and "bell 0 " not in text


templated = st.builds(WorldPrompt, scene=texts.map("s {}".format), character=texts, event=texts).map(
    lambda prompt: WorldPrompt(prompt.render("tps"))
)
new_prompts = (prompts | templated).map(WorldPrompt.given_now)
worlds = descriptions | st.just(WorldDescription())
views = st.sampled_from(["fps", "tps"])


@seeded
@given(new_prompts, worlds, events, views, st.integers(100, 511))
def test_it_fits_and_every_letter_is_read_or_reported(prompt, description, some, perspective, limit):
    composed = composed_from(prompt, description, some, perspective, limit, cost)
    whole = composed_from(prompt, description, some, perspective, 10**6, cost)
    assert tokens(composed.text) <= limit and not whole.losses
    assert letters(composed.text + " ".join(loss.text for loss in composed.losses)) == letters(whole.text)
    assert description or whole.text == whole_text(
        PromptParts(prompt, description, some, perspective, SENTENCE_TEMPLATE)
    )


@seeded
@given(new_prompts, worlds, views, st.integers(1, 400))
def test_one_event_is_kept_whole_whatever_the_scene(prompt, description, perspective, length):
    event = " ".join(["ring"] * length) + "."
    composed = composed_from(prompt, description, [Event(event)], perspective, 511, cost)
    assert composed.text.endswith(event) or tokens(prompt.in_parts().event) > 40


@seeded
@given(texts, descriptions, views)
def test_an_ordinary_event_leaves_a_described_scene_alone(scene, description, perspective):
    prompt = WorldPrompt(scene=scene).given_now()
    quiet, loud = (compose(prompt, description, some, perspective, 511, cost) for some in ((), [Event("bells " * 50)]))
    assert loud.startswith(f"{quiet} The event is: bells")


@pytest.mark.parametrize(
    "text",
    [
        "The scene in the video is: {} The character is: a fox. The event is: night falls.",
        "{} the character is: a fox.\nTHE EVENT IS : night falls",
        "The event is: night falls. The character is: a fox. The scene is: {}",
    ],
)
def test_raw_text_in_the_template_loses_only_the_end_of_its_scene(text):
    prompt = WorldPrompt(text.format(" ".join(f"t{n}" for n in range(600)))).given_now()
    composed = composed_from(prompt, WorldDescription(), (), "fps", 511, cost)
    (loss,) = composed.losses
    assert (
        composed.text.endswith("The character is: a fox. The event is: night falls.") and tokens(composed.text) == 511
    )
    assert loss.part == "scene" and loss.text.endswith("t599.") and "t0 t1 " in composed.text


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (PromptTemplate("Where:", "Who:", "What:"), "Where: a lake. Who: a fox. What: rain."),
        (PromptTemplate(), "a lake. a fox. rain."),
    ],
)
def test_the_model_chooses_the_template(template, expected):
    prompt = WorldPrompt(scene="a lake", character="a fox")
    assert compose(replace(prompt, event="rain"), WorldDescription(), (), "tps", 511, cost, template) == expected
    assert compose(prompt, WorldDescription(), [Event("rain")], "tps", 511, cost, template) == expected
    described = WorldDescription(environment="a lake")
    assert compose(replace(prompt, scene=""), described, [Event("rain")], "tps", 511, cost, template) == expected
