"""Attention over a paged cache, read in place. Queries, keys and values are (tokens, heads, head width).

No length is a compile-time constant, so after one call of each function nothing more is compiled.
"""

import torch
import triton
from torch import Tensor

from worldloom_kernels import attention_portable
from worldloom_kernels.pages import PagedKeys

HEAD_WIDTHS = (16, 32, 64, 128)


def attend(q: Tensor, k: Tensor, v: Tensor, cache: PagedKeys | None) -> Tensor:
    """Attend with every query to the whole cache and to all of k and v."""
    if k.shape != v.shape or k.shape[1:] != q.shape[1:] or not len(k):
        raise ValueError(f"keys {tuple(k.shape)} and values {tuple(v.shape)} do not suit queries {tuple(q.shape)}")
    if cache is None:  # The kernel needs a cache, and never reads one of length 0.
        cache = PagedKeys(k, v, torch.empty(1, dtype=torch.int32, device=q.device), 0)
    else:
        cache.check(q, cache.length)
    return _launch(q, cache, (k, v), None)


def attend_prefixes(q: Tensor, cache: PagedKeys, visible: Tensor) -> Tensor:
    """Query i sees the cache's first `visible[i]` tokens. Counts are int32, from 1 to its length, and never fall."""
    if visible.shape != q.shape[:1] or visible.dtype != torch.int32:
        raise ValueError(f"{len(q)} queries need as many int32 counts, not {visible.dtype} {tuple(visible.shape)}")
    cache.check(q, cache.length)
    return _launch(q, cache, None, visible)


def _launch(q: Tensor, cache: PagedKeys, own: tuple[Tensor, Tensor] | None, visible: Tensor | None) -> Tensor:
    width = q.shape[2]
    if width not in HEAD_WIDTHS or q.dtype not in attention_portable.TILINGS:
        raise ValueError(f"the kernel takes bfloat16 or float32 heads of width {HEAD_WIDTHS}, not {q.dtype} {width}")
    if any(tensor.stride()[1:] != (width, 1) for tensor in (q, *(own or ()))):
        raise ValueError("each token's heads must be contiguous")
    out = torch.empty(q.shape, dtype=q.dtype, device=q.device)
    if width == 128 and q.dtype == cache.keys.dtype == torch.bfloat16 and _on_hopper():
        from worldloom_kernels import attention_hopper  # Gluon is experimental, so only Hopper depends on it.

        attention_hopper.launch(q, cache, own, visible, out)
    else:
        attention_portable.launch(q, cache, own, visible, out)
    return out


def _on_hopper() -> bool:
    return not triton.knobs.runtime.interpret and triton.runtime.driver.active.get_current_target().arch == 90
