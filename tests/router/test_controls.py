import dataclasses
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.router.fakes import DEFAULTS
from worldloom.world.controls import KEYS, ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.live_controls import MOUSE_SPEED, Controls
from worldloom.world.pose import Pose
from worldloom.world.prompt import WorldPrompt

seeded = settings(derandomize=True, deadline=None, max_examples=150)
WALK_KEYS = sorted(key for key in KEYS if not key.startswith("look"))
SETTINGS = dataclasses.replace(DEFAULTS, fps=4)  # A latent frame lasts one second.


class Hand:
    """Plays timed inputs to controls that are read at every `firm`-th whole second."""

    def __init__(self, firm=4, length=4, **spec):
        self.controls = Controls(dataclasses.replace(SETTINGS, chunk_length=length), ControlSpec(**spec))
        self.firm, self.now, self.actions = firm, 0, []

    def until(self, moment):
        while (read := len(self.actions) + self.firm) <= moment:
            for action in self.controls.plan(max(4, self.firm), self.firm, "fps", read)[: self.firm]:
                self.controls.pay(action, read)
                self.actions.append(action)
        self.now = moment
        return self

    def hold(self, *keys):
        self.controls.hold(keys, (), self.now)
        return self

    def of(self, axis):
        return [getattr(action, axis) for action in self.actions]


def shows(action, key):
    axis, direction = KEYS[key]
    return getattr(action, axis) * direction > 0


@seeded
@given(st.lists(st.lists(st.sampled_from(WALK_KEYS), max_size=6), max_size=6), st.sampled_from([2, 4, 8]))
def test_every_tap_shows_in_the_next_chunk_and_nothing_else_does(intervals, length):
    hand = Hand(length, length)
    for taps in intervals:
        start = hand.now
        for key in taps:
            hand.hold(key).until(hand.now + length / 7).hold()
        actions = hand.until(start + length).actions[-length:]
        assert {key for key in KEYS if any(shows(action, key) for action in actions)} == set(taps)


def test_a_held_key_counts_from_the_first_frame_and_the_later_of_two_wins():
    hand = Hand().until(3.9).hold("forward").until(7.9).hold("forward", "back").until(11.9).hold("forward").until(12)
    assert hand.of("forward") == [1] * 4 + [-1] * 4 + [1] * 4


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize("firm", [1, 4])
def test_the_turn_ends_within_a_latent_frame_of_the_time_held_and_never_goes_back(firm, quantised):
    hand, chance = Hand(firm, quantised_look=quantised), random.Random(0)
    for _ in range(300):
        held, first = chance.uniform(0.1, 6), len(hand.actions)
        hand.until(hand.now + chance.uniform(0, 4)).hold("look_right")
        answer = len(hand.actions)
        aim, _ = hand.until(hand.now + held).hold().controls.aim(hand.now)
        yaws = hand.until(hand.now + 16).of("yaw")
        assert abs(sum(yaws[first:]) / 3 - held) <= 1
        assert yaws[answer] > 0 and min(yaws) >= 0
        assert (sum(yaws) - aim + 180) % 360 == pytest.approx(180, abs=1e-3)


@pytest.mark.parametrize("firm", [1, 4])
def test_the_walk_follows_the_time_held_without_a_stutter(firm):
    chance = random.Random(0)
    for _ in range(300):
        hand, held = Hand(firm).until(chance.uniform(0, 4)).hold("forward"), chance.uniform(0.1, 9)
        answer = len(hand.actions)
        steps = hand.until(hand.now + held).hold().until(24).of("forward")
        assert steps[answer : answer + sum(steps)] == [1] * sum(steps)
        assert max(1, round(held)) <= sum(steps) < held + firm


def test_a_held_turn_key_turns_every_latent_frame_when_each_is_read():
    assert Hand(1, quantised_look=True).until(0.3).hold("look_left").until(6).of("yaw") == [-3] * 6


@seeded
@given(st.lists(st.floats(-6, 6, allow_subnormal=False), max_size=10), st.booleans())
def test_look_deltas_add_up_to_the_turn(deltas, quantised):
    hand = Hand(quantised_look=quantised)
    for delta in deltas:
        hand.controls.look(delta, 0)
        hand.until(hand.now + 4)
    assert sum(hand.of("yaw")) == pytest.approx(sum(deltas), abs=1e-4 + quantised * DEFAULTS.yaw_speed / 2)
    assert not quantised or set(hand.of("yaw")) <= {-3, 0, 3}


def test_a_wild_swing_is_limited_in_speed_and_ends_after_two_chunks():
    hand = Hand()
    hand.controls.look(3600, 0)
    assert hand.until(12).of("yaw") == [3 * MOUSE_SPEED] * 8 + [0] * 4


def test_the_pitch_stops_at_the_models_limit_and_comes_back_at_once():
    hand = Hand(1, quantised_look=True, max_pitch=3)
    hand.controls.face(Pose(pitch=1))
    hand.hold("look_up").until(6).hold()
    assert hand.controls.aim(6) == (0, 3)
    hand.controls.look(0, -1)
    assert hand.until(8).of("pitch") == [1, 1, 0, 0, 0, 0, -1, 0]


def test_a_plan_uses_nothing_up_and_pays_for_no_later_tap():
    hand = Hand().hold("jump").hold()
    planned = hand.controls.plan(4, 4, "fps", 1)
    assert planned == hand.controls.plan(4, 4, "fps", 1)
    hand.until(2).hold("jump").hold()
    for action in (planned[0], planned[0]):
        hand.controls.pay(action, 1)
    assert hand.until(4).of("jump") == [True, False, False, False]


def test_dropping_keeps_only_the_keys_that_are_down():
    hand = Hand().hold("jump", "look_left", "forward").until(3).hold("forward")
    hand.controls.look(20, 20)
    hand.controls.drop(3)
    assert {action.row() for action in hand.until(4).actions} == {(0, 0, 1, 0, 1, 0)}


def test_a_structured_prompt_follows_the_template_and_keeps_what_is_not_changed():
    prompt = WorldPrompt().with_parts({"scene": " a lake. ", "character": "a fox"}).with_parts({"event": "rain"})
    assert prompt.render("tps") == "The scene in the video is: a lake. The character is: a fox. The event is: rain."
    assert prompt.with_parts({"event": ""}).render("fps") == "The scene in the video is: a lake."
    assert WorldPrompt(text="as it is").render("tps") == "as it is"
    with pytest.raises(InputError, match="8,000"):
        prompt.with_parts({"event": "x" * 7999})
