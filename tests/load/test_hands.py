"""The simulated players' input."""

import itertools
import random

import numpy as np
import pytest

from worldloom.client import requests
from worldloom_loadtest.hands import moves

SECONDS = 600


@pytest.mark.parametrize("seed", range(5))
def test_players_tap_hold_and_use_the_mouse_at_any_phase(seed):
    played = list(itertools.takewhile(lambda move: move.time < SECONDS, moves(random.Random(seed))))
    assert np.diff([move.time for move in played]).min() >= 0
    down, presses = {}, []
    for move in played:
        keys = set(filter(None, move.keys.split("+")))
        assert len(requests.held_keys(list(keys))) == len(keys) and abs(move.yaw) <= 180
        assert (keys == down.keys()) == bool(move.yaw), "each message is either a change of keys or a look"
        assert move.timed or move.yaw
        presses += [move.time - since for key, since in down.items() if key not in keys]
        down = {key: down.get(key, move.time) for key in keys}
    taps, long_holds = np.mean(np.less(presses, 0.15)), np.mean(np.greater(presses, 1.5))
    assert 0.2 < taps < 0.4 and 0.1 < long_holds < 0.4
    assert any("w" in move.keys.split("+") and move.yaw for move in played)

    timed = [move for move in played if move.timed]
    assert 1 < len(timed) / SECONDS < 2 and 0.08 < np.mean([bool(move.yaw) for move in timed]) < 0.25
    # Input that kept in step with the latent frames would flatter the latency, or wrong it.
    quarters, _ = np.histogram([move.time % 0.25 for move in timed], 4, (0, 0.25))
    assert quarters.min() > 0.19 * len(timed)
