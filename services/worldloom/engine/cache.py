"""The paged attention cache: one pool of keys and values for all worlds, and a page table for each stream."""

import math

import numpy as np
import torch
from torch import Tensor

from worldloom.engine.config import ExpertConfig
from worldloom.engine.pages import PageAllocator
from worldloom.world.cost import PAGE_TOKENS
from worldloom_kernels.pages import FP8, PagedKeys, stored_as


def page_bytes(config: ExpertConfig, dtype: torch.dtype) -> int:
    return 2 * config.layers * PAGE_TOKENS * config.dim * dtype.itemsize


class PagePool:
    """Owns the keys and values of every layer for all worlds, and the allocator of their pages."""

    def __init__(self, config: ExpertConfig, pages: int, dtype: torch.dtype, device: torch.device) -> None:
        self.allocator = PageAllocator(pages)
        shape = (2, config.layers, pages * PAGE_TOKENS, config.heads, config.head_width)
        # Zeroed, because kernels read whole pages and a NaN survives its mask.
        if device.type == "cpu":  # NumPy's zeros take no memory until they are written.
            store = torch.from_numpy(np.zeros(pages * page_bytes(config, dtype), np.uint8)).view(dtype).view(shape)
        else:
            store = torch.zeros(shape, dtype=dtype, device=device)
        self.keys, self.values = store[0].unbind(), store[1].unbind()  # for each layer
        self.dtype, self.device = dtype, device

    @property
    def capacity(self) -> int:
        """Pages, for all experts together."""
        return self.allocator.total

    def of_expert(self, expert: int) -> "PagePool":
        return self


class Cache:
    """One expert's keys and values for one world. It holds all its pages from the start, so it never fails to grow."""

    def __init__(self, pool: PagePool, tokens: int) -> None:
        self.pool = pool
        self.length = 0  # lowering it drops the last tokens
        self._pages = pool.allocator.take(math.ceil(tokens / PAGE_TOKENS))
        self._adjacent = self._pages[-1] - self._pages[0] + 1 == len(self._pages)
        self.table = torch.tensor(self._pages, dtype=torch.int32, device=pool.device)
        first_rows = self.table.long()[:, None] * PAGE_TOKENS
        self._rows = (first_rows + torch.arange(PAGE_TOKENS, device=pool.device)).flatten()

    def rows(self, start: int, end: int) -> slice | Tensor:
        """Where these tokens lie in the pool."""
        if end > len(self._pages) * PAGE_TOKENS:
            raise IndexError(f"token {end - 1} is beyond the cache's {len(self._pages)} pages")
        first = self._pages[0] * PAGE_TOKENS
        return slice(first + start, first + end) if self._adjacent else self._rows[start:end]

    def write(self, layer: int, start: int, keys: Tensor, values: Tensor) -> None:
        rows = self.rows(start, start + len(keys))
        self.pool.keys[layer][rows] = stored_as(self.pool.dtype, keys)
        self.pool.values[layer][rows] = stored_as(self.pool.dtype, values)

    def append(self, layer: int, keys: Tensor, values: Tensor) -> None:
        """Write one layer of new tokens. They count once every layer is written and `advance` is called."""
        self.write(layer, self.length, keys, values)

    def advance(self, tokens: int) -> None:
        self.length += tokens

    def read(self, layer: int, end: int) -> tuple[Tensor, Tensor]:
        """The first tokens: a view if the pages are adjacent and not in FP8, and otherwise a copy."""
        rows = self.rows(0, end)
        keys, values = self.pool.keys[layer][rows], self.pool.values[layer][rows]
        return (keys.bfloat16(), values.bfloat16()) if self.pool.dtype == FP8 else (keys, values)

    def paged(self, layer: int, length: int) -> PagedKeys:
        """The first tokens where they lie, for kernels that follow the page table."""
        return PagedKeys(self.pool.keys[layer], self.pool.values[layer], self.table, length)

    def release(self) -> None:
        self.pool.allocator.give_back(self._pages)
        self._pages, self.length = [], 0
