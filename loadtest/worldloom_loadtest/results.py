"""The measurements of a run, and the figures that an SLO can limit."""

import time
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

# Past these limits, the load generator's own delays are a real part of what it measured.
MAX_LAG_MS = 30.0
MAX_CPU_SHARE = 0.8

Series = list[tuple[float, float]]  # seconds into the run, and a value


@dataclass
class Results:
    """The samples and counts of one run. All of its players add to the same object."""

    title: str = ""
    emulation: str = ""
    started: float = field(default_factory=time.monotonic)
    action_to_frame: Series = field(default_factory=list)  # ms
    first_frame: Series = field(default_factory=list)  # ms
    frames: Counter[int] = field(default_factory=Counter)  # by second
    late_frames: Counter[int] = field(default_factory=Counter)
    players: Series = field(default_factory=list)
    events: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    disturbances: list[float] = field(default_factory=list)
    lag: Series = field(default_factory=list)  # ms by which the generator overslept
    interrupted: bool = False
    cpu_share: float = 0.0  # of one core, by the generator

    @property
    def now(self) -> float:
        return time.monotonic() - self.started

    @property
    def label(self) -> str:
        return f"{self.title}, EMULATED timing ({self.emulation})" if self.emulation else self.title

    @property
    def generator_kept_up(self) -> bool:
        return (_percentile(self.lag, 99) or 0) <= MAX_LAG_MS and self.cpu_share <= MAX_CPU_SHARE

    def figures(self) -> dict[str, float | None]:
        """Return the figures by name. A figure that has no samples is None."""
        frames, late = self.frames.total(), self.late_frames.total()
        return {
            **{f"action_to_frame_p{rank}_ms": _percentile(self.action_to_frame, rank) for rank in (50, 95, 99)},
            **{f"first_frame_p{rank}_ms": _percentile(self.first_frame, rank) for rank in (50, 95)},
            "late_frames_percent": round(100 * late / (frames + late), 2) if frames else None,
            "errors": self.errors.total(),
            "frames": frames,
            "key_presses": len(self.action_to_frame),
            "generator_lag_p99_ms": _percentile(self.lag, 99),
            "generator_cpu_percent": round(100 * self.cpu_share),
        }


def _percentile(series: Series, rank: int) -> float | None:
    return round(float(np.percentile([value for _, value in series], rank))) if series else None
