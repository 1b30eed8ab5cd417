"""What a measure gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (..., row, column, RGB)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def passes(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    @property
    def verdict(self) -> str:
        """Empty if the figure has no bar."""
        if self.at_least == -math.inf:
            return ""
        bar = f"{self.at_least:g} to {self.at_most:g}" if self.at_most < math.inf else f"at least {self.at_least:g}"
        return f"{'ok' if self.passes else 'MISSED'} ({bar})"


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
