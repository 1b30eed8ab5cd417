"""One layer of random tensors, on which an attention is compared with the plain reference and then timed."""

import dataclasses
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from worldloom.engine.attention import Attention, Group
from worldloom.engine.cache import Cache, PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.parallel.ulysses import own_heads
from worldloom.engine.trials import fault_of
from worldloom.world.cost import PAGE_TOKENS
from worldloom_kernels import reference

TOLERANCE = 2e-2  # Rounding to bfloat16 gives about 2e-3, and one lost page of a full memory about 8e-2.
# SageAttention rounds the softmax's weights and the values to FP8, at 2.7e-2 each, which with INT8 scores makes 4e-2.
# A lost page adds its share of the keys to the square of that, and so still shows among 50,000 keys.
QUANTISED_TOLERANCE = 6e-2


class Trial:
    """A chunk of `tokens` that follows a cache of `length`, as one of so many `ranks` sees them."""

    def __init__(
        self,
        config: ExpertConfig,
        tokens: int,
        length: int,
        device: torch.device,
        dtype: torch.dtype,
        stored: torch.dtype,
        ranks: int = 1,
    ) -> None:
        own = own_heads(config, ranks)
        self._config, self._alone = config, ranks == 1
        self.q, self.k, self.v = torch.randn(tokens, 3, own.heads, own.head_width, dtype=dtype, device=device).unbind(1)
        self.cache = random_cache(own, length + tokens, device, stored)
        self.cache.length = length  # The rest is room for a prefill.

    def attend(self, attention: Attention) -> Tensor:
        return attention.attend(self.q, self.k, self.v, self.cache, 0)

    def fault(self, attention: Attention) -> str | None:
        """What is wrong with this attention on this machine, or None if nothing is."""
        tolerance = QUANTISED_TOLERANCE if attention.name == "sage" else TOLERANCE
        fault = fault_of(lambda: self._chunk_results(attention), tolerance)
        return fault or fault_of(lambda: self._prefill_results(attention), TOLERANCE)

    def _chunk_results(self, attention: Attention) -> Iterator[tuple[Tensor, Tensor]]:
        q, k, v, length = self.q, self.k, self.v, self.cache.length
        yield self.attend(attention), reference.attend(q, k, v, self.cache.paged(0, length))
        yield attention.attend(q, k, v, None, 0), reference.attend(q, k, v, None)

    def _prefill_results(self, attention: Attention) -> Iterator[tuple[Tensor, Tensor]]:
        q, k, v, length = self.q, self.k, self.v, self.cache.length
        half, end = len(q) // 2, length + len(q)
        prefilled = attention.prefill(q, k, v, self.cache, 0, [Group(half, length + half), Group(len(q) - half, end)])
        visible = torch.where(torch.arange(len(q), device=q.device) < half, length + half, end)
        yield prefilled, reference.attend_prefixes(q, self.cache.paged(0, end), visible)
        if attention.name == "kernel":
            yield from self._norm_rope_results()

    def _norm_rope_results(self) -> Iterator[tuple[Tensor, Tensor]]:
        """A transformer with our attention kernel also uses this one. Only a lone rank has it write the cache."""
        from worldloom_kernels.norm_rope import norm_rope

        config, q, length = self._config, self.q, self.cache.length
        qkv = q.new_empty(len(q), 3, config.heads, config.head_width).normal_()
        gains = q.new_empty(2, config.dim).uniform_(0.5, 1.5).unbind()
        angles = torch.randn(len(q), config.head_width // 2, device=q.device)
        for into in (None, self.cache.paged(0, length)) if self._alone else (None,):
            result, expected = qkv.clone(), qkv.clone()
            norm_rope(result, gains, angles.cos(), angles.sin(), config.eps, into)
            reference.norm_rope(expected, gains, angles.cos(), angles.sin(), config.eps)
            yield result, expected
            if into is not None:
                written = [part[length:].clone() for part in self.cache.read(0, length + len(q))]
                self.cache.write(0, length, expected[:, 1], expected[:, 2])
                yield from zip(written, (part[length:] for part in self.cache.read(0, length + len(q))), strict=True)


def random_cache(config: ExpertConfig, length: int, device: torch.device, stored: torch.dtype) -> Cache:
    """One layer, in a pool of its own. A GPU multiplies zeros faster than real values."""
    pool = PagePool(dataclasses.replace(config, layers=1), math.ceil(length / PAGE_TOKENS), stored, device)
    cache = Cache(pool, length)
    keys, values = torch.randn(2, length, config.heads, config.head_width, device=device)
    cache.write(0, 0, keys, values)
    cache.length = length
    return cache
