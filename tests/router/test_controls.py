import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.router.fakes import DEFAULTS
from worldloom.world.action import Action
from worldloom.world.controls import KEYS, MOUSE_SPEED, Controls, ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.prompt import WorldPrompt

seeded = settings(derandomize=True, deadline=None, max_examples=150)
key_sets = st.sets(st.sampled_from(sorted(KEYS)))


def shows(action, key):
    axis, direction = KEYS[key]
    return getattr(action, axis) * direction > 0


@seeded
@given(st.lists(st.lists(key_sets, max_size=6), max_size=6), st.sampled_from([2, 4, 8]))
def test_every_press_shows_in_the_next_chunk_and_nothing_else_does(intervals, length):
    controls, down = Controls(dataclasses.replace(DEFAULTS, chunk_length=length), ControlSpec(), "fps"), set()
    for chunk, changes in enumerate(intervals, 1):
        pressed = set()
        for keys in changes:
            controls.hold(keys)
            pressed, down = pressed | (keys - down), keys
        actions = controls.take(chunk)
        shown = {key for key in KEYS if any(shows(action, key) for action in actions)}
        assert len(actions) == length
        assert pressed <= shown <= pressed | down


def test_a_held_key_counts_from_the_first_frame_and_the_later_of_two_wins():
    controls = Controls(DEFAULTS, ControlSpec(), "tps")
    controls.hold(["forward"])
    assert controls.take(0) == (Action(perspective="tps"), *[Action(forward=1, perspective="tps")] * 3)
    controls.hold(["forward", "back"])
    assert [action.forward for action in controls.take(1)] == [-1] * 4
    controls.hold(["forward"])
    assert [action.forward for action in controls.take(2)] == [1] * 4


def test_taps_that_do_not_fit_in_the_first_chunk_go_to_the_second():
    controls = Controls(dataclasses.replace(DEFAULTS, chunk_length=2), ControlSpec(), "fps")
    for keys in (["left"], [], ["right"], []):
        controls.hold(keys)
    assert [action.lateral for chunk in range(2) for action in controls.take(chunk)] == [0, -1, 1, 0]


@seeded
@given(st.lists(st.floats(-6, 6, allow_subnormal=False), max_size=10), st.booleans())
def test_look_deltas_add_up_to_the_turn(deltas, quantised):
    controls, yaws = Controls(DEFAULTS, ControlSpec(quantised_look=quantised), "fps"), []
    for chunk, delta in enumerate(deltas, 1):
        controls.look(delta, 0)
        yaws += [action.yaw for action in controls.take(chunk)]
    assert sum(yaws) == pytest.approx(sum(deltas), abs=1e-6 + quantised * DEFAULTS.yaw_speed / 2)
    assert not quantised or set(yaws) <= {-3, 0, 3}


def test_a_wild_swing_is_limited_in_speed_and_ends_after_two_chunks():
    controls = Controls(DEFAULTS, ControlSpec(), "fps")
    controls.look(3600, 0)
    assert [action.yaw for chunk in (1, 2, 3) for action in controls.take(chunk)] == [3 * MOUSE_SPEED] * 8 + [0] * 4


def test_a_structured_prompt_follows_the_template_and_keeps_what_is_not_changed():
    prompt = WorldPrompt().with_parts({"scene": " a lake. ", "character": "a fox"}).with_parts({"event": "rain"})
    assert prompt.render("tps") == "The scene in the video is: a lake. The character is: a fox. The event is: rain."
    assert prompt.with_parts({"event": ""}).render("fps") == "The scene in the video is: a lake."
    assert WorldPrompt(text="as it is").render("tps") == "as it is"
    with pytest.raises(InputError, match="8,000"):
        prompt.with_parts({"event": "x" * 7999})
