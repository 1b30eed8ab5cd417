"""What a benchmark reports."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Spread:
    """The percentiles of a set of times, in milliseconds."""

    samples: int
    p50: float
    p95: float
    p99: float
    max: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Spread":
        percentiles = np.percentile(seconds, [50, 95, 99, 100], method="inverted_cdf") * 1000
        return cls(len(seconds), *(round(float(value), 1) for value in percentiles))


@dataclass(frozen=True)
class Throughput:
    """The frame rate and the stages' times of stepped sessions that ran side by side."""

    sessions: int
    chunks: int  # of each
    frames_per_second: float  # in all
    stage_ms: dict[str, Spread]  # for one chunk, as the router saw it


@dataclass(frozen=True)
class RealTime:
    """The latency, the late frames and the revisions of real-time sessions that played side by side."""

    action_to_frame_ms: Spread
    chunks: int
    late_chunks: int
    players: int
    frames: int
    late_frames: int  # ticks of a display that passed without a frame
    revisions: int


@dataclass(frozen=True)
class Turns:
    """How well the angle turned followed the time for which a key was held. Errors are in latent frames' turns."""

    trials: int
    within_one: int
    mean_error: float  # positive if it turned too far
    worst_error: float


def usable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
