"""The kernels at the real shapes: against their references, and attention against PyTorch's."""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from worldloom.engine.devices import race
from worldloom.engine.trials import relative_error
from worldloom_gpucheck.runner import Alone
from worldloom_gpucheck.scale import Scale
from worldloom_kernels import attention, reference
from worldloom_kernels.norm_rope import norm_rope
from worldloom_kernels.pages import FP8, PAGE_TOKENS, PagedKeys

BACKENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


@torch.inference_mode()
def check_references(scale: Scale, alone: Alone) -> dict[str, Any]:
    """The worst relative error of each kernel, over both kinds of cache."""
    errors: dict[str, list[float]] = {"attention": [], "prefill attention": [], "norm, RoPE and cache write": []}
    tokens, chunks, config = scale.chunk_tokens, scale.attention_chunks[-1], scale.config
    for stored in (torch.bfloat16, FP8):
        qkv, cache = _inputs(scale, chunks, stored)
        q, k, v = qkv.unbind(1)
        errors["attention"].append(relative_error(attention.attend(q, k, v, cache), reference.attend(q, k, v, cache)))

        # A restore of the whole cache, of which these are the last queries.
        group = scale.cache_tokens(1) - scale.cache_tokens(0)
        behind = torch.arange(tokens - 1, -1, -1, dtype=torch.int32, device=scale.device) // group * group
        visible = (cache.length - behind).clamp(min=1)
        results = [module.attend_prefixes(q, cache, visible) for module in (attention, reference)]
        errors["prefill attention"].append(relative_error(*results))

        gains = qkv[0, :2].flatten(1).clone().unbind()
        angles = torch.randn(tokens, config.head_width // 2, device=scale.device)
        written = []
        for function in (norm_rope, reference.norm_rope):
            turned, target = qkv.clone(), PagedKeys(cache.keys.clone(), cache.values.clone(), cache.table, 1)
            function(turned, gains, angles.cos(), angles.sin(), config.eps, target)
            rows = target.rows(0, tokens + 2)
            written.append((turned, target.keys[rows], target.values[rows]))
        errors["norm, RoPE and cache write"] += map(relative_error, *written)
    torch.cuda.empty_cache()
    return {name: float(torch.tensor(values).max()) for name, values in errors.items()}  # Python's max can skip a NaN.


@torch.inference_mode()
def check_attention_speed(scale: Scale, alone: Alone) -> dict[str, Any]:
    """Time one layer's attention by each rival, for each length of memory."""

    def rivals(chunks: int) -> dict[str, Any]:
        qkv, cache = _inputs(scale, chunks, torch.bfloat16)
        q, k, v = qkv.unbind(1)
        narrow = cache._replace(keys=cache.keys.to(FP8), values=cache.values.to(FP8))
        found = {
            "ours": functools.partial(attention.attend, q, k, v, cache),
            "ours, FP8 cache": functools.partial(attention.attend, q, k, v, narrow),
        }
        for work in found.values():
            work()
        # The library is spared the gathering of pages: it joins the pool's first rows.
        keys, values = cache.keys[: cache.length], cache.values[: cache.length]
        for name, backend in BACKENDS.items():
            try:
                (work := functools.partial(_joined, backend, q, k, v, keys, values))()
            except RuntimeError:  # This device has no such back end.
                continue
            found[name] = work
        return found

    prepared = {chunks: rivals(chunks) for chunks in scale.attention_chunks}
    torch.cuda.empty_cache()
    alone()
    return {str(chunks): race(works, scale.device, scale.rounds) for chunks, works in prepared.items()}


def _joined(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    q, k, v = (tensor.transpose(0, 1)[None] for tensor in (q, torch.cat([keys, k]), torch.cat([values, v])))
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v)


def _inputs(scale: Scale, chunks: int, stored: torch.dtype) -> tuple[Tensor, PagedKeys]:
    """A chunk's projection, and a cache whose pages lie in no order."""
    length, shape = scale.cache_tokens(chunks), (scale.config.heads, scale.config.head_width)
    pages = math.ceil(length / PAGE_TOKENS)
    with torch.device(scale.device):
        keys, values = torch.randn(2, pages * PAGE_TOKENS, *shape, dtype=torch.bfloat16).to(stored)
        qkv = torch.randn(scale.chunk_tokens, 3, *shape, dtype=torch.bfloat16)
        return qkv, PagedKeys(keys, values, torch.randperm(pages, dtype=torch.int32), length)
