"""A chunk's attention by FlashAttention-4, which reads the cache's pages in place.

The library compiles one kernel for paged keys and one for plain ones. Neither depends on the number of keys, so the
trial at warm-up compiles all that will run. Another attention serves short chunks and every prefill.
"""

import torch
from flash_attn.cute import flash_attn_varlen_func
from torch import Tensor

from worldloom.engine.attention.kernel import KernelAttention
from worldloom.engine.attention.library import LibraryAttention, merged
from worldloom.engine.cache import Cache
from worldloom.world.cost import PAGE_TOKENS

# On Blackwell the library picks, and compiles, other kernels for up to 1, 128 and 256 queries.
FEWEST_QUERIES = 257


class Flash4Attention:
    """A mixin. The attention that follows it among a class's bases serves the rest."""

    name = "flash4"

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache | None, layer: int) -> Tensor:
        if len(q) < FEWEST_QUERIES:
            return super().attend(q, k, v, cache, layer)  # type: ignore[misc]
        own = _attention_and_log_sum(q, k.unsqueeze(0), v.unsqueeze(0))
        if cache is None or cache.length == 0:
            return own[0]
        paged = cache.paged(layer, cache.length)
        keys, values = (pool.unflatten(0, (-1, PAGE_TOKENS)) for pool in (paged.keys, paged.values))
        # Filled on the device, because a copy from the host would wait for the work before it.
        used = torch.full([1], paged.length, dtype=torch.int32, device=q.device)
        cached = _attention_and_log_sum(q, keys, values, page_table=paged.table.unsqueeze(0), seqused_k=used)
        return merged(own, cached)


class Flash4OverKernel(Flash4Attention, KernelAttention):
    """FlashAttention-4 for chunks, and our kernels for the rest."""


class Flash4OverLibrary(Flash4Attention, LibraryAttention):
    """FlashAttention-4 for chunks, and PyTorch for the rest, on a machine where our kernels do not work."""


def _attention_and_log_sum(q: Tensor, k: Tensor, v: Tensor, **pages: Tensor) -> tuple[Tensor, Tensor]:
    """The library gives the natural logarithm of the softmax's sum, as (batch, heads, queries)."""
    out, log_sum = flash_attn_varlen_func(q.unsqueeze(0), k, v, return_lse=True, **pages)
    return out.squeeze(0), log_sum.permute(2, 1, 0)
