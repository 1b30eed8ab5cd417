"""Attention by our own kernels, which read the cache's pages in place wherever they lie."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from worldloom.engine.attention import Group
from worldloom.engine.cache import Cache
from worldloom_kernels import attention


class KernelAttention:
    """Attends with our paged Triton kernels."""

    name = "kernel"

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache | None, layer: int) -> Tensor:
        return attention.attend(q, k, v, cache.paged(layer, cache.length) if cache else None)

    def append(self, k: Tensor, v: Tensor, cache: Cache, layer: int) -> None:
        cache.append(layer, k, v)

    def prefill(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache, layer: int, groups: Sequence[Group]) -> Tensor:
        self.append(k, v, cache, layer)
        return self.read_prefixes(q, cache, layer, groups)

    def read_prefixes(self, q: Tensor, cache: Cache, layer: int, groups: Sequence[Group]) -> Tensor:
        """A prefill whose keys and values are already written."""
        visible = _visible(tuple(groups), q.device)
        return attention.attend_prefixes(q, cache.paged(layer, groups[-1].visible), visible)


@functools.lru_cache(maxsize=1)  # Every layer asks, and a copy to the device would wait for it each time.
def _visible(groups: tuple[Group, ...], device: torch.device) -> Tensor:
    queries, visible = torch.tensor(groups, dtype=torch.int32).T
    return visible.repeat_interleave(queries).to(device)
