"""Which attention runs. On a GPU, `auto` times each at the default world's shapes."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable

import torch

from worldloom.model.attention import Attention
from worldloom.model.attention.library import LibraryAttention
from worldloom.model.cache import Cache, PagePool
from worldloom.model.config import ExpertConfig
from worldloom.model.devices import kernel_obstacle, race, require
from worldloom.world.memory import PAGE_TOKENS, cache_tokens, chunk_tokens
from worldloom.world.settings import Settings

log = logging.getLogger(__name__)

# A rival must beat our kernel by this factor, so that noise does not make like workers choose differently.
CLEAR_LEAD = 1.03


@torch.inference_mode()
def choose_attention(
    name: str, config: ExpertConfig, settings: Settings, device: torch.device, dtype: torch.dtype, stored: torch.dtype
) -> Attention:
    """`stored` is the dtype of the cache."""
    if name == "onnx":
        suits = device.type == "cpu" and dtype == torch.float32
        require("ONNX Runtime", None if suits else "it runs only in float32 on a CPU")
        from worldloom.model.attention.onnx import OnnxAttention

        return OnnxAttention()
    if name == "library" or (name == "auto" and (device.type == "cpu" or dtype == torch.float32)):
        return LibraryAttention()
    if obstacle := kernel_obstacle(device) or _unsuited(config):
        require(f"--attention {name}", None if name == "auto" else obstacle)
        log.warning("using PyTorch's attention, because %s", obstacle)
        return LibraryAttention()

    from worldloom.model.attention.cudnn import CudnnAttention
    from worldloom.model.attention.kernel import KernelAttention

    if name == "kernel":
        return KernelAttention()
    tokens = chunk_tokens(settings)
    q, k, v = torch.randn(tokens, 3, config.heads, config.head_width, dtype=dtype, device=device).unbind(1)
    lengths = [cache_tokens(dataclasses.replace(settings, memory_budget=n + 1)) for n in range(settings.memory_budget)]
    cudnn = CudnnAttention()
    if name == "auto":
        cache = random_cache(config, lengths[-1], device, stored)
        rivals: dict[str, Attention] = {"kernel": KernelAttention(), "cudnn": cudnn, "library": LibraryAttention()}
        _works("cudnn", lambda: cudnn.plan(q, lengths[-1:]))
        name = fastest(
            {key: functools.partial(rival.attend, q, k, v, cache, 0) for key, rival in rivals.items()}, device
        )
        if name != "cudnn":
            return rivals[name]
    require("--attention cudnn", None if q.is_cuda and dtype == torch.bfloat16 else "it needs bfloat16 on a GPU")
    cudnn.plan(q, lengths)
    return cudnn


def fastest(rivals: dict[str, Callable[[], object]], device: torch.device) -> str:
    """Of those that work here. The first has the benefit of the doubt."""
    times = race({name: work for name, work in rivals.items() if _works(name, work)}, device)
    first = next(iter(rivals))
    chosen = min(times, key=lambda name: times[name] * (1 if name == first else CLEAR_LEAD))
    log.info("attention: %s (%s)", chosen, ", ".join(f"{name} {1e3 * time:.2f} ms" for name, time in times.items()))
    return chosen


def random_cache(config: ExpertConfig, length: int, device: torch.device, stored: torch.dtype) -> Cache:
    """One layer, in a pool of its own. A GPU multiplies zeros faster than real values."""
    pool = PagePool(dataclasses.replace(config, layers=1), math.ceil(length / PAGE_TOKENS), stored, device)
    cache = Cache(pool, length)
    keys, values = torch.randn(2, length, config.heads, config.head_width, device=device)
    cache.write(0, 0, keys, values)
    cache.length = length
    return cache


def _works(name: str, work: Callable[[], object]) -> bool:
    try:
        work()
    except Exception as error:  # Too little shared memory, no C compiler for Triton, an old cuDNN...
        log.warning("--attention %s does not work on this machine: %s", name, error)
        return False
    return True


def _unsuited(config: ExpertConfig) -> str | None:
    from worldloom_kernels.attention import HEAD_WIDTHS

    return None if config.head_width in HEAD_WIDTHS else f"the kernels take no heads of width {config.head_width}"
