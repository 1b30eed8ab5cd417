"""Fused kernels for the work between the VAE's convolutions. Tensors are contiguous, with their channels last."""

import triton
import triton.language as tl
from torch import Tensor

from worldloom_kernels.rounding import store

# The interpreter is slow for each tile, so it gets larger ones.
TILE = 2**15 if triton.knobs.runtime.interpret else 2**12


@triton.jit
def _tile(cells, CHANNELS: tl.constexpr, PADDED: tl.constexpr, CELLS: tl.constexpr):
    cell = tl.program_id(0).to(tl.int64) * CELLS + tl.arange(0, CELLS)[:, None]
    channel = tl.broadcast_to(tl.arange(0, PADDED)[None, :], [CELLS, PADDED])
    return cell * CHANNELS + channel, (cell < cells) & (channel < CHANNELS), channel


@triton.jit(do_not_specialize=["cells"])
def _norm_silu(x, bias, gain, out, cells, CHANNELS: tl.constexpr, PADDED: tl.constexpr, CELLS: tl.constexpr):
    offsets, inside, channel = _tile(cells, CHANNELS, PADDED, CELLS)
    y = tl.load(x + offsets, inside, 0.0).to(tl.float32)
    if bias is not None:
        y += tl.load(bias + channel, inside, 0.0).to(tl.float32)
    y *= tl.rsqrt(tl.maximum(tl.sum(y * y, 1), 1e-24) / CHANNELS)[:, None]
    y *= tl.load(gain + channel, inside, 0.0).to(tl.float32)
    store(out + offsets, y * tl.sigmoid(y), inside)


@triton.jit(do_not_specialize=["cells"])
def _add(x, bias, other, cells, CHANNELS: tl.constexpr, PADDED: tl.constexpr, CELLS: tl.constexpr):
    offsets, inside, channel = _tile(cells, CHANNELS, PADDED, CELLS)
    y = tl.load(x + offsets, inside).to(tl.float32) + tl.load(other + offsets, inside).to(tl.float32)
    y += tl.load(bias + channel, inside).to(tl.float32)
    store(x + offsets, y, inside)


def norm_silu(x: Tensor, bias: Tensor | None, gain: Tensor, out: Tensor) -> None:
    """out = SiLU(RMS norm(x + bias) * gain)."""
    _launch(_norm_silu, x, out, x, bias, gain, out)


def add(x: Tensor, bias: Tensor, other: Tensor) -> None:
    """x += bias + other."""
    _launch(_add, x, other, x, bias, other)


def _launch(kernel: triton.JITFunction, x: Tensor, other: Tensor, *arguments: Tensor | None) -> None:
    if x.shape != other.shape or not (x.is_contiguous() and other.is_contiguous()):
        raise ValueError(f"two contiguous tensors of one shape are needed, not {tuple(x.shape)}, {tuple(other.shape)}")
    channels = x.shape[-1]
    cells, padded = x.numel() // channels, triton.next_power_of_2(channels)
    step = max(1, TILE // padded)
    kernel[(triton.cdiv(cells, step),)](
        *arguments, cells, CHANNELS=channels, PADDED=padded, CELLS=step, enable_fp_fusion=True
    )
