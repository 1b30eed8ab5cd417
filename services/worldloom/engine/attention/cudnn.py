"""A chunk's attention by cuDNN, on a copy of the cache joined to the chunk's own keys.

cuDNN builds a kernel for each pair of lengths. So it serves only those that were planned at warm-up, and another
attention serves the others and every prefill.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from worldloom.engine.attention.kernel import KernelAttention
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.cache import Cache


class CudnnAttention:
    """A mixin. The attention that follows it among a class's bases serves what was not planned."""

    name = "cudnn"

    def __init__(self) -> None:
        self._planned: set[tuple[int, int]] = set()

    def plan(self, q: Tensor, cache_lengths: Iterable[int]) -> None:
        """Call it on the thread that will attend, since PyTorch keeps plans for each."""
        for length in cache_lengths:
            keys = q.new_zeros(length + len(q), *q.shape[1:])
            _attention(q, keys, keys)
            self._planned.add((len(q), len(keys)))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache | None, layer: int) -> Tensor:
        if cache is None or (len(q), cache.length + len(k)) not in self._planned:
            return super().attend(q, k, v, cache, layer)  # type: ignore[misc]
        keys, values = cache.read(layer, cache.length)
        return _attention(q, torch.cat([keys, k]), torch.cat([values, v]))


class CudnnOverKernel(CudnnAttention, KernelAttention):
    """cuDNN for the planned lengths, and our kernels for the rest."""


class CudnnOverLibrary(CudnnAttention, LibraryAttention):
    """cuDNN for the planned lengths, and PyTorch for the rest, on a machine where our kernels do not work."""


def _attention(*tensors: Tensor) -> Tensor:
    # Contiguous, because a plan is also for one set of strides.
    q, k, v = (tensor.contiguous().transpose(0, 1)[None] for tensor in tensors)
    return torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, False)[0][0].transpose(0, 1)
