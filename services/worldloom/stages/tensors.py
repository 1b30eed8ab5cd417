"""Tensors to and from messages, and the noise that a world's seed stands for."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from worldloom.contract.messages import Tensor
from worldloom.families.base import Noise, Shape
from worldloom.world.errors import InputError


def pack(tensor: torch.Tensor) -> Tensor:
    narrow = tensor.dtype == torch.bfloat16
    values = (tensor if narrow else tensor.float()).contiguous().cpu()
    return Tensor("bfloat16" if narrow else "float32", tuple(tensor.shape), values.view(torch.uint8).numpy().tobytes())


def unpack(name: str, tensor: Tensor, shape: Shape, device: torch.device) -> torch.Tensor:
    """Return the values as float32, and refuse any other shape."""
    dtype = getattr(torch, tensor.dtype)
    fits = len(shape) == len(tensor.shape) and all(
        size in wanted if isinstance(wanted, range) else size == wanted
        for wanted, size in zip(shape, tensor.shape, strict=True)
    )
    if not fits or len(tensor.data) != math.prod(tensor.shape) * dtype.itemsize:
        raise InputError(f"{name} has the shape {tensor.shape} in {len(tensor.data)} bytes, not {shape}")
    # Copied into torch's own aligned memory, because alignment can change how a CPU rounds a sum.
    return torch.frombuffer(bytearray(tensor.data), dtype=dtype).view(tensor.shape).to(device, torch.float32, copy=True)


def seeded_noise(seed: int, chunk: int, shape: Sequence[int], device: torch.device) -> Noise:
    """The noise depends on the seed, the chunk and the draw alone, and is the same on every device."""

    def draw(index: int) -> torch.Tensor:
        generator = np.random.Generator(np.random.PCG64([seed, chunk, index]))
        return torch.from_numpy(generator.standard_normal(shape, np.float32)).to(device)

    return draw
