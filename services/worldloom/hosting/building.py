"""Builds a stage as its options ask: split over several GPUs, or slowed to a timing profile."""

import time
from collections.abc import Callable, Iterator

from worldloom.contract import messages as m
from worldloom.contract.timing import Timing, emulated, parse_timing, reply_seconds, request_seconds
from worldloom.contract.worker import Stage
from worldloom.hosting.ranks.stage import RankedStage
from worldloom.stage_options import StageOptions


def build_stage(name: str, options: StageOptions, build: Callable[[StageOptions], Stage]) -> Stage:
    timing = parse_timing(options.timing_profile) if options.timing_profile else None
    stage = build(options) if options.gpus == 1 else RankedStage(name, options)
    return EmulatedStage(name, stage, timing) if timing else stage


class EmulatedStage:
    """Wraps a stage to emulate a GPU's timing.

    It does the real work, then sleeps for the rest of the profile's time.
    """

    def __init__(self, name: str, stage: Stage, timing: Timing) -> None:
        self._name, self._stage, self._timing = name, stage, timing

    def handle(self, request: m.Request) -> Iterator[m.Reply]:
        started = time.monotonic()
        for count, reply in enumerate(self._stage.handle(request)):
            _sleep_until(started + reply_seconds(self._timing, request, count))
            yield emulated(reply, self._name, self._timing) if isinstance(reply, m.Description) else reply
        _sleep_until(started + request_seconds(self._timing, request))

    def expire(self) -> None:
        self._stage.expire()


def _sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))
