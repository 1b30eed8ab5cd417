"""Which chunks a world remembers."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worldloom.families.worldplay2.memory import Memory, period
from worldloom.world.action import Action
from worldloom.world.pose import Pose

moves = st.builds(Action, yaw=st.sampled_from([-11.25, 0, 3]), forward=st.integers(-1, 1), lateral=st.integers(-1, 1))


def live(chunks, budget):
    memory = Memory()
    for action in chunks:
        memory = memory.after([action] * 4, budget)
        yield memory


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(moves, min_size=60, max_size=120), st.integers(4, 40))
def test_the_rules_of_forgetting(chunks, budget):
    before = Memory()
    for chunk, memory in enumerate(live(chunks, budget)):
        assert len(memory.kept) <= budget
        assert memory.kept[0] == 0 and set(memory.kept) <= {*before.kept, chunk}
        assert set(range(max(0, chunk - period(budget)), chunk + 1)) <= set(memory.kept)
        if chunk < budget:
            assert memory.kept == tuple(range(chunk + 1))
        prepared = before.prepare(budget)
        if len(memory.kept) <= len(before.kept):  # a compaction, whose work was spread
            assert memory.kept[: len(prepared)] == prepared
            assert len(memory.kept) - len(prepared) <= 4
        else:
            assert memory.prepare(budget)[: len(prepared)] == prepared
            assert len(memory.prepare(budget)) - len(prepared) <= 4
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(memory), type=Memory) == memory
        before = memory


def test_places_seen_once_outlast_a_long_wait():
    *_, memory = live([Action(yaw=11.25)] * 8 + [Action()] * 200, 16)
    assert {pose.yaw for pose in memory.poses} == {45.0 * turn for turn in range(8)}


def test_walking_follows_the_heading():
    pose = Pose().after([Action(yaw=90), Action(forward=1), Action(forward=1), Action(lateral=1, pitch=200)])
    assert vars(pose) == pytest.approx({"x": 2, "z": -1, "yaw": 90, "pitch": 90})
