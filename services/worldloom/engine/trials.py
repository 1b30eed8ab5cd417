"""Trying a fast path against its reference, before any world depends on it."""

from collections.abc import Callable, Iterable

from torch import Tensor


def relative_error(result: Tensor, expected: Tensor) -> float:
    return float((result.float() - expected.float()).norm() / expected.float().norm())


def fault_of(trial: Callable[[], Iterable[tuple[Tensor, Tensor]]], tolerance: float) -> str | None:
    """What is wrong with a path, or None if nothing is. `trial` runs it, and gives each result with its reference."""
    try:
        for result, expected in trial():
            if not (error := relative_error(result, expected)) <= tolerance:  # A NaN fails too.
                return f"its result differs from the reference by {error:.2g}, and {tolerance:g} is allowed"
    except Exception as error:  # Too little shared memory, no C compiler for Triton, an old cuDNN...
        return f"{type(error).__name__}: {error}"
    return None
