"""Random numbers that are a pure function of a seed and a place in time, so that any range can be made by itself."""

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def roll(seed: int, stream: np.ndarray | int, place: np.ndarray) -> np.ndarray:
    """Four numbers from -1 to 1, along a new last axis, for each place in each stream. The two broadcast."""
    key = _mixed(_mixed(np.array([seed], np.uint64)) + np.atleast_1d(stream).astype(np.uint64))
    bits = _mixed(key + place.astype(np.uint64) * _GOLDEN)
    return np.ascontiguousarray(bits)[..., None].view(np.int16) * np.float32(2**-15)


def _mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    bits = bits + _GOLDEN
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
