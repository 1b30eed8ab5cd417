"""Compiles our calls of the installed FlashAttention-4 with no GPU, and checks that no later call compiles again.

    python tools/check_flash4.py sm_100a    # a B200; sm_90a is an H100 or an H20

The tensors are PyTorch's fake ones, so nothing is launched and no result is checked.
"""

import itertools
import os
import sys
from types import SimpleNamespace

os.environ |= {"FLASH_ATTENTION_ARCH": sys.argv[1], "CUTE_DSL_ARCH": sys.argv[1], "FLASH_ATTENTION_NUM_SMS": "132"}

import cutlass.utils
import torch
from flash_attn.cute.interface import _flash_attn_fwd
from torch._subclasses import FakeTensorMode

from worldloom.engine.attention.flash4 import FEWEST_QUERIES, Flash4OverLibrary
from worldloom.engine.cache import Cache, PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.world.cost import PAGE_TOKENS

# Blackwell's tile scheduler asks the driver for this as it compiles.
cutlass.utils.HardwareInfo = lambda: SimpleNamespace(get_device_multiprocessor_count=lambda: 132)


def on_gpu(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cuda")


def kernels_after(heads: int, tokens: int, length: int, contiguous: bool) -> int:
    config = ExpertConfig(dim=128 * heads, heads=heads, layers=1)
    cache = Cache(PagePool(config, length // PAGE_TOKENS + 2, torch.bfloat16, torch.device("meta")), length + 1)
    cache.length = length
    with FakeTensorMode():
        cache.pool.keys = cache.pool.values = (on_gpu(*cache.pool.keys[0].shape),)
        cache.table = on_gpu(len(cache.table), dtype=torch.int32)
        q, k, v = [on_gpu(tokens, heads, 128)] * 3 if contiguous else on_gpu(tokens, 3, heads, 128).unbind(1)
        assert Flash4OverLibrary().attend(q, k, v, cache, 0).shape == q.shape
    return len(_flash_attn_fwd.compile_cache.cache)


with torch.inference_mode():
    warm = kernels_after(24, 2640, 17_120, False)
    calls = list(
        itertools.product((3, 5, 24, 40), (FEWEST_QUERIES, 1170, 5824), (0, 1, 128, 3921, 100_000), (False, True))
    )
    later = max(kernels_after(*call) for call in calls) - warm
print(f"the first call compiled {warm} kernels, and {len(calls)} calls of other sizes compiled {later}")
sys.exit(bool(later))
