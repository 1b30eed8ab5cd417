"""From noise to one chunk's latents. With noise level sigma, x = (1 - sigma) * clean + sigma * noise."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldloom.families.base import Noise
from worldloom.world.settings import Settings

HIGH, LOW = 0, 1  # the experts
HIGH_NOISE_FROM = 900  # the timestep, for AR and BI
FAST_SHIFT = 7.0
FAST_INTERVALS = 128
FAST_SPANS = ((0, 28), (28, 56), (56, 92), (92, 128))  # the intervals that each of the four calls crosses


class SamplerStep(NamedTuple):
    """One call of the denoiser: its noise level, and which expert and output head make it."""

    sigma: float
    timestep: float
    expert: int
    head: int = 0


Predict = Callable[[Tensor, SamplerStep], Tensor]  # the clean latents, from noisy ones


def shifted(level: float, shift: float) -> float:
    return shift * level / (1 + (shift - 1) * level)


def fast_sigmas() -> list[float]:
    return [float(np.float32(shifted(1 - index / FAST_INTERVALS, FAST_SHIFT))) for index in range(FAST_INTERVALS + 1)]


def fast_steps() -> list[SamplerStep]:
    starts = [fast_sigmas()[start] for start, _ in FAST_SPANS]
    return [
        SamplerStep(sigma, float(np.float32(1000 * sigma)), call // 2, call % 2) for call, sigma in enumerate(starts)
    ]


def solver_steps(count: int, shift: float, solver: str) -> list[SamplerStep]:
    top = 0.999 if solver == "unipc" else 1.0
    sigmas = [shifted(top * (1 - index / count), shift) for index in range(count)]
    levels = [(sigma, int(1000 * sigma)) for sigma in sigmas]
    return [SamplerStep(sigma, timestep, HIGH if timestep >= HIGH_NOISE_FROM else LOW) for sigma, timestep in levels]


def holding(predict: Predict, shown: Tensor) -> Predict:
    """Predict the first latent frames as `shown`. Each step then sees them with its own noise, and the rest follow."""
    return lambda x, step: torch.cat([shown, predict(x, step)[:, shown.shape[1] :]], 1)


def sample(settings: Settings, predict: Predict, noise: Noise) -> Tensor:
    if settings.variant == "fast":
        return sample_fast(predict, noise)
    steps = solver_steps(settings.steps, settings.shift, settings.solver)
    return solve(steps, predict, noise(0), correct=settings.solver == "unipc")


def sample_fast(predict: Predict, noise: Noise) -> Tensor:
    first, *rest = _FAST_STEPS
    clean = predict(noise(0), first)
    for draw, step in enumerate(rest, start=1):
        clean = predict(clean.lerp(noise(draw), step.sigma), step)
    return clean


def solve(steps: Sequence[SamplerStep], predict: Predict, x: Tensor, correct: bool) -> Tensor:
    """Second-order multistep: UniPC (bh2) with its corrector, and DPM++ without."""
    sigmas = [step.sigma for step in steps]
    log_snr = [math.log((1 - sigma) / sigma) if sigma < 1 else -math.inf for sigma in sigmas]

    def stride(i: int) -> float:
        return log_snr[i + 1] - log_snr[i]

    def advance(i: int, start: Tensor, clean: Tensor) -> Tensor:
        return sigmas[i + 1] / sigmas[i] * start - (1 - sigmas[i + 1]) * math.expm1(-stride(i)) * clean

    start, slope, previous = x, None, None  # of the step before
    for i, step in enumerate(steps):
        clean = predict(x, step)
        if i == len(steps) - 1:
            break
        if correct and previous is not None:
            x = advance(i - 1, start, previous + _correction(clean - previous, slope, stride, i - 1))
        if previous is not None and math.isfinite(stride(i - 1)):
            slope = (clean - previous) * (stride(i) / stride(i - 1))
        start, previous = x, clean
        x = advance(i, start, clean if slope is None else clean + slope / 2)
    return clean


def _correction(change: Tensor, slope: Tensor | None, stride: Callable[[int], float], j: int) -> Tensor:
    """What step j should have added to its prediction, now that the prediction at its end is known."""
    if slope is None:
        return change / 2
    h = stride(j)
    b = math.expm1(-h)
    gamma = -b / h - 1
    first, second = gamma / b, (-2 * gamma / h - 1) / b
    rho = (first - second) / (1 + stride(j - 1) / h)
    return rho * slope + (first - rho) * change


_FAST_STEPS = fast_steps()
