"""Rotary positions over time, row and column."""

import torch
from torch import Tensor

from worldloom.engine.config import ExpertConfig


def rotation(config: ExpertConfig, times: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """Cosines and sines (..., tokens, head width / 2) for frames at `times` (..., frames), each a whole grid."""
    spatial = config.head_width // 6

    def angles(positions: Tensor, pairs: int) -> Tensor:
        exponents = torch.arange(pairs, dtype=torch.float64, device=times.device) / pairs
        return positions.double()[..., None] * config.rope_base**-exponents

    axes = (
        angles(times, config.head_width // 2 - 2 * spatial)[..., None, None, :],
        angles(torch.arange(rows, device=times.device), spatial)[:, None, :],
        angles(torch.arange(columns, device=times.device), spatial),
    )

    def spread(parts: list[Tensor]) -> Tensor:
        return torch.cat([part.float().expand(*times.shape, rows, columns, -1) for part in parts], -1).flatten(-4, -2)

    return spread([axis.cos() for axis in axes]), spread([axis.sin() for axis in axes])


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair of adjacent channels of x (..., tokens, heads, head width), in float32."""
    u, v = x.float().unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = cos[..., None, :], sin[..., None, :]
    return torch.stack([u * cos - v * sin, u * sin + v * cos], -1).flatten(-2)
