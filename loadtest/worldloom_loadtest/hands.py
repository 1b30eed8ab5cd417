"""What a simulated player's hands do. One walks while the other looks around, each at its own pace."""

import heapq
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

WALKS = ("w", "w", "w", "w", "w+a", "w+d", "a", "d", "s", "space")
LOOKS = ("left", "right", "left", "right", "left", "right", "up", "down")
TAP_CHANCE = 0.3
MOUSE_CHANCE = 0.5  # that a look is made with the mouse
MOUSE_INTERVAL = 0.05  # seconds between a moving mouse's messages, as on the page


class Move(NamedTuple):
    """One Controls message."""

    time: float  # seconds from the start
    keys: str  # all that are down, such as "w+left"
    yaw: float = 0.0
    pitch: float = 0.0
    timed: bool = True  # A mouse look is timed once, from its start, so that its many messages outweigh no key.


def moves(rng: random.Random) -> Iterator[Move]:
    """Yield both hands' moves in order, without end."""
    held = ["", ""]
    for move, hand in heapq.merge(((move, 0) for move in _walking(rng)), ((move, 1) for move in _looking(rng))):
        held[hand] = move.keys
        yield move._replace(keys="+".join(filter(None, held)))


def _walking(rng: random.Random) -> Iterator[Move]:
    time = 0.0
    while True:
        yield Move(time := time + _about(rng, 0.6), rng.choice(WALKS))
        yield Move(time := time + _press_seconds(rng, 1.8), "")


def _looking(rng: random.Random) -> Iterator[Move]:
    time = 0.0
    while True:
        time += _about(rng, 1.5)
        if rng.random() >= MOUSE_CHANCE:
            yield Move(time, rng.choice(LOOKS))
            yield Move(time := time + _press_seconds(rng, 0.5), "")
            continue
        yaw, pitch = rng.choice((-1, 1)) * min(_about(rng, 25), 180), rng.gauss(0, 3)
        count = math.ceil(_about(rng, 0.3) / MOUSE_INTERVAL)
        for index in range(count):  # A hand speeds up and then slows down.
            share = (math.cos(math.pi * index / count) - math.cos(math.pi * (index + 1) / count)) / 2
            yield Move(time := time + MOUSE_INTERVAL, "", yaw * share, pitch * share, timed=index == 0)


def _press_seconds(rng: random.Random, median_hold: float) -> float:
    return rng.uniform(0.05, 0.15) if rng.random() < TAP_CHANCE else _about(rng, median_hold)


def _about(rng: random.Random, median: float) -> float:
    return median * rng.lognormvariate(0, 0.6)
