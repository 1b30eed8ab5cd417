"""A chunk's attention by SageAttention 2 on Hopper, with queries and keys in INT8 and the second product in FP8.

The library takes no pages, and quantises all keys and values at each call, so it gets a copy of the cache joined to the
chunk's own. Another attention serves every prefill.
"""

import contextlib
from collections.abc import Iterator

import torch
from sageattention import sageattn_qk_int8_pv_fp8_cuda_sm90
from torch import Tensor

from worldloom.engine.attention.kernel import KernelAttention
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.cache import Cache


class SageAttention:
    """A mixin. The attention that follows it among a class's bases serves the rest."""

    name = "sage"

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache | None, layer: int) -> Tensor:
        if cache is not None:
            keys, values = cache.read(layer, cache.length)
            k, v = torch.cat([keys, k]), torch.cat([values, v])
        with _on_default_stream():
            # The default, per_thread, quantises with Triton kernels, which compile again for some lengths.
            return sageattn_qk_int8_pv_fp8_cuda_sm90(
                q[None], k[None], v[None], tensor_layout="NHD", qk_quant_gran="per_warp"
            )[0]


class SageOverKernel(SageAttention, KernelAttention):
    """SageAttention for chunks, and our kernels for the rest."""


class SageOverLibrary(SageAttention, LibraryAttention):
    """SageAttention for chunks, and PyTorch for the rest, on a machine where our kernels do not work."""


@contextlib.contextmanager
def _on_default_stream() -> Iterator[None]:
    """The library launches its kernels there whichever stream is current, and each stage has one of its own."""
    current, default = torch.cuda.current_stream(), torch.cuda.default_stream()
    default.wait_stream(current)
    with torch.cuda.stream(default):
        yield
    current.wait_stream(default)
