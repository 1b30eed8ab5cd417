"""The page's view of one axis, on seeded gestures, against the server's own control rule. No real time passes."""

import dataclasses
import json
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

from worldloom.world.controls import ControlSpec
from worldloom.world.live_controls import Controls
from worldloom.world.settings import Settings

TICK = 1 / 64  # seconds: of the display, and of this model of the server
STEP, SPEED, REACH = 11.25, 45, 50
SETTINGS = dataclasses.replace(
    Settings("fast", 64, 128, 4, 1, 1, 4, 7.0, 1.0, "unipc", "", 3.0, 1.0, 42, 16, 64), yaw_speed=STEP
)
GESTURE_TICKS = 7 * 64  # long enough for the slowest world to come to rest

REPLAY = """
import { readFileSync } from "node:fs";
import { ViewAxis } from "./src/browser/look/axis.ts";
const [options, ticks, tick] = JSON.parse(readFileSync(0, "utf8"));
const axis = new ViewAxis(options, 0, 0);
console.log(JSON.stringify(ticks.map((calls, index) => {
  for (const [method, ...given] of calls) axis[method](...given);
  return axis.shift(index * tick);
})));
"""


@dataclasses.dataclass
class Gesture:
    start: int
    length: int
    direction: int
    degrees: float | None  # of the mouse, or None for a key


def gestures(rng, count):
    for index in range(count):
        degrees = rng.choice([None, None, rng.uniform(1, 12), rng.uniform(12, 80), 300])
        length = rng.choice([rng.randint(3, 12), rng.randint(12, 128)]) if degrees is None else rng.randint(8, 40)
        yield Gesture(index * GESTURE_TICKS + rng.randrange(1, 64), length, rng.choice([-1, 1]), degrees)


def play(made, quantised, frames_a_read, compute_ticks, network_ticks):
    """Gives the page's calls in each tick, and the heading of the frame that it shows then."""
    count = len(made) * GESTURE_TICKS
    calls, arrivals, sequence = [[] for _ in range(count + 256)], {}, 0
    for gesture in made:
        end, key = gesture.start + gesture.length, "look_right" if gesture.direction > 0 else "look_left"
        if gesture.degrees is None:
            messages = [(gesture.start, [key], 0), (end, [], 0)]
            calls[gesture.start].append(["hold", gesture.direction, gesture.start * TICK])
            calls[end].append(["hold", 0, end * TICK])
        else:
            delta = gesture.direction * gesture.degrees / gesture.length
            messages = [(tick, [], delta) for tick in range(gesture.start, end)]
            for tick, _, _ in messages:
                calls[tick].append(["move", delta, tick * TICK])
        for tick, keys, delta in messages:
            calls[tick].append(["sent", sequence := sequence + 1, tick * TICK])
            arrivals[tick + network_ticks] = sequence, keys, delta

    controls, sequence = Controls(SETTINGS, ControlSpec(quantised_look=quantised)), 0
    heading, headings = 0, np.zeros(len(calls))
    for tick in range(count):
        now, reads = tick * TICK, tick % (16 * frames_a_read) == 0
        if tick in arrivals:
            sequence, keys, delta = arrivals[tick]
            controls.hold(keys, (), now)
            controls.look(delta, 0)
        shown = tick + compute_ticks + network_ticks
        for action in controls.plan(frames_a_read, frames_a_read, "fps", now) if reads else ():
            controls.pay(action, now)
            for _ in range(4):
                headings[shown:] = heading = heading + action.yaw / 4
                calls[shown].append(["shown", heading % 360, action.yaw != 0, sequence])
                shown += 4
        if reads or tick in arrivals:
            calls[tick + network_ticks].append(["answered", sequence, controls.aim(now)[0]])
    return calls[:count], headings[:count]


def replayed(*given):
    command = ["node", "--import", "tsx", "--input-type", "module", "--eval", REPLAY]
    package = Path(__file__).parents[2] / "clients" / "typescript"
    return np.array(json.loads(subprocess.check_output(command, input=json.dumps(given), text=True, cwd=package)))


@pytest.mark.parametrize("quantised", [True, False], ids=["quantised", "smooth"])
@pytest.mark.parametrize("timing", [(1, 6, 0), (4, 48, 0), (1, 6, 5), (4, 48, 5)], ids=str)
def test_the_view_moves_at_once_settles_on_the_frame_and_never_jumps_back(quantised, timing):
    made = list(gestures(random.Random(sum(timing)), 30))
    calls, frames = play(made, quantised, *timing)
    options = {"speed": SPEED, "step": STEP * quantised, "reach": REACH}
    shifts = replayed(options, calls, TICK)
    assert REACH / 2 < np.abs(shifts).max() <= REACH + 1e-9
    for index, gesture in enumerate(made):
        end = (index + 1) * GESTURE_TICKS
        strides = np.diff((frames + shifts)[gesture.start - 1 : end]) * gesture.direction
        back = -strides[strides < 0].sum()
        assert strides[:2].sum() > 0 and shifts[end - 1] == 0, gesture
        assert strides.min() > -0.1, gesture
        # Only a mouse can stop between two steps, and only a short movement leaves the view past the nearer one.
        may_return = quantised and gesture.degrees is not None and gesture.degrees < 2 * STEP
        assert back < (0.4 * STEP if may_return else 0.1), gesture
