"""A world's frames depend on its inputs alone."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from tests.end_to_end.servers import IMAGE
from worldloom.client import Client, NotFoundError, StateError

# Eight chunks with a memory of four, so that compaction is part of every comparison.
STEPS = [("w-4,w+right-4", None), ("left-3,s+up-5", "a valley at night"), ("d-8", None), ("a+down-8", "heavy snow")]


def new_world(client, seed=1):
    return client.create_session(IMAGE, "a clear day", mode="stepped", lossless=True, seed=seed, memory_budget=4)


def play(client, session, steps=STEPS, before_each=lambda: None):
    frames = []
    with client.play(session) as stream:
        for actions, prompt in steps:
            before_each()
            frames.append(stream.step(actions, prompt))
    return np.concatenate(frames)


def replay(client, session):
    with client.watch(session, from_frame=0) as stream:
        return np.stack([frame.pixels for frame in stream.frames(client.get_session(session).frame_count)])


@pytest.fixture(scope="module")
def alone(server):
    with Client(server.address) as client:
        frames = play(client, new_world(client))
    assert frames.shape == (125, 64, 128, 3) and frames.std() > 10
    return frames


def test_through_triton(alone, start_router):
    with Client(start_router().address) as client:
        assert np.array_equal(play(client, new_world(client)), alone)


def test_beside_three_other_sessions(alone, client):
    in_step = Barrier(4, timeout=120)
    scripts = {1: STEPS, 2: STEPS, 3: STEPS[::-1], 4: [("right-8", "fog")] * 4}
    with ThreadPoolExecutor(4) as threads:
        same, *others = threads.map(
            lambda seed: play(client, new_world(client, seed), scripts[seed], in_step.wait), scripts
        )
    assert np.array_equal(same, alone)
    assert not any(np.array_equal(other, alone) for other in others)


@pytest.mark.parametrize("steps_shared", [pytest.param(0, marks=pytest.mark.soak), 3])
def test_a_fork_given_the_same_steps_equals_its_parent_and_outlives_it(alone, client, steps_shared):
    parent = new_world(client)
    play(client, parent)
    fork = client.fork_session(parent, 2 * steps_shared)
    client.delete_session(parent)
    assert np.array_equal(play(client, fork, STEPS[steps_shared:]), alone[fork.frame_count :])
    assert np.array_equal(replay(client, fork), alone)
    with pytest.raises(NotFoundError):
        client.get_session(parent)


def test_a_fork_given_other_steps_diverges_and_leaves_its_parent_untouched(alone, client):
    parent = new_world(client)
    play(client, parent, STEPS[:2])
    fork = client.fork_session(parent, 2)
    other = play(client, fork, [("right-24", "thick fog")])
    assert np.abs(other.astype(int) - alone[29:]).mean() > 5
    assert np.array_equal(play(client, parent, STEPS[2:]), alone[61:])
    assert np.array_equal(replay(client, parent), alone)


@pytest.mark.soak
def test_a_rewound_world_goes_on_as_if_the_rest_had_never_happened(alone, client):
    session = new_world(client)
    with client.play(session) as stream:
        for actions, prompt in [STEPS[0], ("right-16", "thick fog")]:
            stream.step(actions, prompt)
        client.rewind_session(session, 2)
        with pytest.raises(StateError) as error:
            stream.step()
    assert error.value.reason == "REWOUND"
    assert np.array_equal(play(client, session, STEPS[1:]), alone[29:])


@pytest.mark.soak
def test_a_world_goes_on_in_another_installation(alone, client, start_router, tmp_path):
    session = new_world(client)
    play(client, session, STEPS[:3])
    client.export_session(session, tmp_path / "saved.world")
    with Client(start_router().address) as elsewhere:
        copy = elsewhere.import_session(tmp_path / "saved.world")
        assert np.array_equal(play(elsewhere, copy, STEPS[3:]), alone[93:])


@pytest.mark.parametrize("leave", ["kill", "stop"])
def test_across_the_death_or_drain_of_a_router(alone, start_router, leave):
    first, second = start_router(), start_router()
    events = []
    with (
        Client([first.address, second.address]) as client,
        client.play(new_world(client), on_event=events.append) as stream,
    ):
        stream.send_steps(*STEPS[0])
        frames = list(stream.frames(18))
        stream.send_steps(*STEPS[1])
        getattr(first, leave)()
        for step in STEPS[2:]:
            stream.send_steps(*step)
        frames += stream.frames()
    assert [frame.index for frame in frames] == list(range(len(alone)))
    assert np.array_equal([frame.pixels for frame in frames], alone)
    assert "reconnecting" in [getattr(event, "state", None) for event in events]
