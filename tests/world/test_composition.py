from hypothesis import given, settings
from hypothesis import strategies as st

from worldloom.world.composition import _WORD, compose
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.prompt import Prompt
from worldloom.world.story import Event

seeded = settings(derandomize=True, max_examples=60, deadline=None)
texts = st.lists(st.sampled_from(["a", "lighthouse", "森林" * 30, "x" * 70, "end.", "\n"]), max_size=60).map(" ".join)
subjects = st.builds(Subject, st.just("Troll"), texts, st.dictionaries(texts, texts, max_size=1), player=st.booleans())
descriptions = st.builds(
    WorldDescription, texts.map("a {}".format), st.lists(subjects, max_size=5).map(tuple), st.lists(texts).map(tuple)
)
events = st.lists(st.builds(Event, texts.map("b {}".format)), max_size=12)
prompts = st.builds(Prompt, scene=texts, character=texts, event=texts) | st.builds(Prompt, texts.map("raw {}".format))


def cost(word):
    return 1 + len(word) // 5


@seeded
@given(prompts, descriptions, events, events, st.sampled_from(["fps", "tps"]), st.integers(40, 511))
def test_it_fits_and_events_leave_the_rest_alone(prompt, description, some, others, perspective, limit):
    one, other = (compose(prompt, description, each, perspective, limit, cost) for each in (some, others))
    assert sum(cost(word.strip()) for word in _WORD.findall(one)) <= limit
    assert one.partition("The event is:")[0].strip() == other.partition("The event is:")[0].strip()


@seeded
@given(prompts, events, st.sampled_from(["fps", "tps"]))
def test_without_a_description_the_prompt_is_never_cut(prompt, some, perspective):
    assert compose(prompt, WorldDescription(), (), perspective, 20, cost) == prompt.render(perspective)
    lasting = Prompt(prompt.text, prompt.scene, prompt.character).render(perspective)
    assert compose(prompt, WorldDescription(), some, perspective, 20, cost).startswith(lasting)


def test_every_part_has_its_place():
    troll, hero = Subject("Troll", "mossy.", {"mood": "grumpy"}, "a secret"), Subject("Ann", "in blue", player=True)
    world = WorldDescription("A bridge", (troll, hero), ("Nobody swims",), "Dusk", "Wide shot", "snow")
    scene = "The scene in the video is: A bridge. Troll, mossy, mood grumpy. Nobody swims. Wide shot. Dusk. snow."
    assert compose(Prompt(), world, (), "fps", 511, cost) == scene
    assert (
        compose(Prompt(event="a bell"), world, [Event("roars!", "Troll")], "tps", 511, cost)
        == f"{scene} The character is: Ann, in blue. The event is: a bell. Troll roars!"
    )


def test_in_a_crowd_the_newest_events_and_the_place_stay_whole():
    world = WorldDescription("A stone bridge", laws=tuple(f"law {n} says that all is well here" for n in range(32)))
    text = compose(Prompt(), world, [Event(f"bell {n} rings out loud") for n in range(40)], "fps", 200, cost)
    assert "A stone bridge. law 0 says that all is well here." in text and "law 31" not in text
    assert text.endswith("bell 38 rings out loud. bell 39 rings out loud.") and "bell 0 " not in text
