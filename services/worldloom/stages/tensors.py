"""Tensors to and from messages."""

import math
from collections.abc import Sequence

import torch

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Tensor


def pack(tensor: torch.Tensor) -> Tensor:
    narrow = tensor.dtype == torch.bfloat16
    values = (tensor if narrow else tensor.float()).contiguous().cpu()
    return Tensor("bfloat16" if narrow else "float32", tuple(tensor.shape), values.view(torch.uint8).numpy().tobytes())


def unpack(name: str, tensor: Tensor, shape: Sequence[int | None], device: torch.device) -> torch.Tensor:
    """As float32, refusing another shape. None stands for any size but zero."""
    dtype = getattr(torch, tensor.dtype)
    fits = len(shape) == len(tensor.shape) and all(
        size > 0 and wanted in (None, size) for wanted, size in zip(shape, tensor.shape, strict=True)
    )
    if not fits or len(tensor.data) != math.prod(tensor.shape) * dtype.itemsize:
        raise StageError(
            Code.INVALID, f"{name} has the shape {tensor.shape} in {len(tensor.data)} bytes, not {tuple(shape)}"
        )
    # Copied into torch's own aligned memory, because alignment can change how a CPU rounds a sum.
    return torch.frombuffer(bytearray(tensor.data), dtype=dtype).view(tensor.shape).to(device, torch.float32, copy=True)
