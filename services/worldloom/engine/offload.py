"""One expert on the device at a time. The other waits in host memory, with its cache.

The experts' blocks point at one set of tensors on the device, and their caches at one set of pages. So there is never
room taken for two, and a swap allocates nothing there. What lies outside the blocks is small and stays on the device.
"""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from worldloom.engine.cache import Cache, PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.engine.pages import PageAllocator, runs
from worldloom.engine.tokens import Tokens
from worldloom.engine.transformer import TextKeys, Transformer
from worldloom.world.cost import PAGE_TOKENS


class SwappedWeights:
    """Owns the experts' blocks in host memory, and the one place on the device where they take turns."""

    def __init__(self, experts: Sequence[Expert], device: torch.device) -> None:
        """Takes over experts of one size that are in host memory."""
        self._stored = {expert: [tensor.data for tensor in _block_tensors(expert)] for expert in experts}
        self._places = [torch.empty_like(tensor, device=device) for tensor in self._stored[experts[0]]]
        self._resident: Expert | None = None
        for expert in experts:
            for tensor, place in zip(_block_tensors(expert), self._places, strict=True):
                tensor.data = place
            expert.to(device)

    def bring(self, expert: Expert) -> None:
        if expert is not self._resident:
            self._resident = None
            for place, tensor in zip(self._places, self._stored[expert], strict=True):
                place.copy_(tensor)
            self._resident = expert


class SwappedPool(PagePool):
    """A pool in which the experts take turns. Each hands out all the pages as if they were its own."""

    def __init__(self, config: ExpertConfig, pages: int, dtype: torch.dtype, device: torch.device, experts: int):
        super().__init__(config, pages, dtype, device)
        self._views = [copy.copy(self) for _ in range(experts)]
        for view in self._views:
            view.allocator = PageAllocator(pages)
        self._stored: dict[int, list[tuple[Tensor, Tensor]]] = {}  # by expert: places, and what belongs in each
        self._resident: int | None = None

    @property
    def capacity(self) -> int:
        return len(self._views) * self.allocator.total

    def of_expert(self, expert: int) -> PagePool:
        return self._views[expert]

    def bring(self, expert: int) -> None:
        """If host memory runs out, nothing has been overwritten."""
        if expert == self._resident:
            return
        if self._resident is not None:
            held = runs(self._views[self._resident].allocator.taken)
            rows = [slice(run[0] * PAGE_TOKENS, (run[-1] + 1) * PAGE_TOKENS) for run in held]
            places = [layer[run] for layer in (*self.keys, *self.values) for run in rows]
            self._stored[self._resident] = [(place, place.to("cpu", copy=True)) for place in places]
        for place, tensor in self._stored.pop(expert, ()):
            place.copy_(tensor)
        self._resident = expert


class SwappedTransformer(Transformer):
    """Brings its expert to the device before any work of the blocks."""

    def __init__(self, inner: Transformer, index: int, weights: SwappedWeights, pool: SwappedPool) -> None:
        super().__init__(inner.expert, inner.segments, inner.attention, inner.backend)
        self._inner, self._index, self._weights, self._pool = inner, index, weights, pool

    def read_text(self, embedding: Tensor) -> TextKeys:
        return self._resident().read_text(embedding)

    def denoise(self, chunk: Tokens, timestep: float, text: TextKeys, cache: Cache | None) -> Tensor:
        return self._resident().denoise(chunk, timestep, text, cache)

    def denoise_jointly(self, chunk: Tokens, timestep: float, text: TextKeys, memory: Tokens) -> Tensor:
        return self._resident().denoise_jointly(chunk, timestep, text, memory)

    def prefill(self, tokens: Tokens, group_sizes: Sequence[int], text: TextKeys, cache: Cache) -> None:
        self._resident().prefill(tokens, group_sizes, text, cache)

    def _resident(self) -> Transformer:
        self._pool.bring(self._index)
        self._weights.bring(self.expert)
        return self._inner


def _block_tensors(expert: Expert) -> list[Tensor]:
    return [*expert.blocks.parameters(), *expert.blocks.buffers()]
