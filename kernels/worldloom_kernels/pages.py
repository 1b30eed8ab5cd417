"""The paged key-value cache of a world, as the kernels see it."""

from typing import NamedTuple

import torch
from torch import Tensor

PAGE_TOKENS = 128
# An FP8 cache has no scales: the format is floating already, and keys and values are of order one.
FP8 = torch.float8_e4m3fn
FP8_MAX = 448.0


def stored_as(dtype: torch.dtype, x: Tensor) -> Tensor:
    """Cast to the cache's format. FP8 saturates, where a plain cast would give NaN."""
    return (x.clamp(-FP8_MAX, FP8_MAX) if dtype == FP8 else x).to(dtype)


class PagedKeys(NamedTuple):
    """One layer of one world's cache: the shared pool, and the page table that finds the world's tokens in it.

    Past `length`, the last page may hold anything finite.
    """

    keys: Tensor  # the whole pool: (pages * PAGE_TOKENS, heads, head width)
    values: Tensor
    table: Tensor  # int32: the pool's page for each of the world's pages
    length: int

    def rows(self, start: int, end: int) -> Tensor:
        """Return the pool's rows for the world's tokens from `start` to `end`."""
        tokens = torch.arange(start, end, device=self.table.device)
        return self.table[tokens // PAGE_TOKENS].long() * PAGE_TOKENS + tokens % PAGE_TOKENS

    def check(self, like: Tensor, tokens: int) -> None:
        """Refuse what would make a kernel read or write outside the pool."""
        if tokens > len(self.table) * PAGE_TOKENS:
            raise ValueError(f"{tokens} tokens do not fit in the cache's {len(self.table)} pages")
        for pool in (self.keys, self.values):
            if pool.shape[1:] != like.shape[-2:] or pool.dtype not in (like.dtype, FP8) or not pool.is_contiguous():
                raise ValueError(
                    f"a pool of {pool.dtype} {tuple(pool.shape)} does not suit {like.dtype} {tuple(like.shape)}"
                )
