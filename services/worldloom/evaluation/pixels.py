"""Comparing frames."""

import numpy as np
from PIL import Image, ImageOps

from worldloom.evaluation.results import Pixels

BEST_DECIBELS = 48.0  # No picture is better than its 8 bits.
SHIFT_WIDTH = 128  # Frames are compared at this size when a shift is sought.


def psnr(frame: Pixels, other: Pixels) -> float:
    error = np.square((frame.astype(np.float32) - other) / 255).mean()
    return float(-10 * np.log10(max(error, 10 ** (-BEST_DECIBELS / 10))))


def edge_strength(frame: Pixels) -> float:
    """The mean difference between neighbouring pixels. It falls with blur and rises with noise."""
    return float(sum(np.abs(np.diff(frame.astype(np.float32), axis=axis)).mean() for axis in (0, 1)))


def colour_distance(frame: Pixels, other: Pixels) -> float:
    """The distance between two frames' mean colours, in levels of 255."""
    return float(np.abs(frame.mean((0, 1)) - other.mean((0, 1))).mean())


def sideways_shift(before: Pixels, after: Pixels) -> float:
    """How far the picture has moved to the right, as a share of its width. A tie goes to the least shift."""
    size = SHIFT_WIDTH, SHIFT_WIDTH // 2
    first, second = (np.asarray(Image.fromarray(each).resize(size), np.float32) for each in (before, after))

    def mismatch(shift: int) -> float:
        start, end = max(0, shift), SHIFT_WIDTH + min(0, shift)
        return np.abs(second[:, start:end] - first[:, start - shift : end - shift]).mean()

    return min(sorted(range(-SHIFT_WIDTH // 2, SHIFT_WIDTH // 2 + 1), key=abs), key=mismatch) / SHIFT_WIDTH


def cropped_like(picture: Pixels, frame: Pixels) -> Pixels:
    return np.asarray(ImageOps.fit(Image.fromarray(picture), (frame.shape[1], frame.shape[0])))
