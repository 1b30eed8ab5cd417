"""The figures, plots and frames that a measure returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (..., row, column, RGB)


@dataclass(frozen=True)
class Bar:
    """The range in which a figure passes."""

    least: float
    most: float = math.inf

    def __str__(self) -> str:
        return f"{self.least:g} to {self.most:g}" if self.most < math.inf else f"at least {self.least:g}"


@dataclass(frozen=True)
class Figure:
    """One measured number. Without a bar it is reported, and cannot fail."""

    name: str
    value: float
    bar: Bar | None = None

    def misses(self) -> bool:
        return self.bar is not None and not self.bar.least <= self.value <= self.bar.most

    def verdict(self) -> str:
        return f"{'MISSED' if self.misses() else 'ok'} ({self.bar})" if self.bar else ""


@dataclass(frozen=True)
class Plot:
    """A chart of some series: lines if `across` holds chunk numbers, and bars if it holds names."""

    unit: str
    across: Sequence[int] | Sequence[str]
    series: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Result:
    """Everything that one measure adds to the report."""

    figures: Sequence[Figure]
    sheet: Sequence[Pixels] = ()  # rows of equally many frames
    plots: Sequence[Plot] = ()
    transcript: Sequence[str] = ()  # lines
