"""What a measure gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (..., row, column, RGB)
Level = Literal["first", "second"]  # which bars the figures are held to


@dataclass(frozen=True)
class Bar:
    least: float
    most: float = math.inf

    def __str__(self) -> str:
        return f"{self.least:g} to {self.most:g}" if self.most < math.inf else f"at least {self.least:g}"


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    first: Bar | None = None
    second: Bar | None = None  # where it is stricter

    def misses(self, level: Level) -> bool:
        return (bar := self._bar(level)) is not None and not bar.least <= self.value <= bar.most

    def verdict(self, level: Level) -> str:
        """Empty if the figure has no bar."""
        bar = self._bar(level)
        return f"{'MISSED' if self.misses(level) else 'ok'} ({bar})" if bar else ""

    def _bar(self, level: Level) -> Bar | None:
        return self.second if level == "second" and self.second else self.first


@dataclass(frozen=True)
class Plot:
    """Lines over chunks, or bars over names."""

    unit: str
    across: Sequence[int] | Sequence[str]
    series: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Result:
    figures: Sequence[Figure]
    sheet: Sequence[Pixels]  # rows of equally many frames
    plots: Sequence[Plot] = ()
