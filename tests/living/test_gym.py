import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tests.end_to_end.servers import IMAGE
from worldloom.client.gym import ENVIRONMENT_ID


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_passes_gymnasiums_checker_and_leaves_no_forks(client, server):
    before = len(list(client.list_sessions()))
    session = client.create_session(IMAGE, "a meadow", mode="stepped", sound=False)
    with client.play(session) as stream:
        stream.step()
    with gymnasium.make(ENVIRONMENT_ID, session=session.name, server=server.address, render_mode="rgb_array") as env:
        check_env(env.unwrapped)
    assert len(list(client.list_sessions())) == before + 1


def test_an_agent_walks_until_its_judge_or_the_worlds_length_ends_it(client, server):
    def judge(frames, state):
        return state.pose.z, state.pose.z >= 8

    session = client.create_session(IMAGE, "a meadow", max_seconds=3)
    with gymnasium.make(ENVIRONMENT_ID, session=session.name, server=server.address, judge=judge) as env:
        first, _ = env.reset(seed=1)
        steps = [env.step(np.array([1, 0, 0, 0, 0])) for _ in range(3)]
        assert [step[1:4] for step in steps] == [(4, False, False), (8, True, False), (12, True, True)]
        assert not np.array_equal(steps[0][0], first) and np.array_equal(env.reset(seed=1)[0], first)
