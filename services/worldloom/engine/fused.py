"""A transformer in which one kernel normalises, turns and caches what a block projects."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Protocol

from torch import Tensor

from worldloom.engine.attention import Group
from worldloom.engine.attention.kernel import KernelAttention
from worldloom.engine.backends import Segments
from worldloom.engine.block import Block
from worldloom.engine.cache import Cache
from worldloom.engine.tokens import Tokens
from worldloom.engine.transformer import TextKeys, Transformer
from worldloom_kernels.norm_rope import norm_rope
from worldloom_kernels.pages import PagedKeys


class Projecting(Segments, Protocol):
    """Segments that can also stop right after the projection to queries, keys and values."""

    def project(self, x: Tensor, modulation: Tensor) -> Tensor: ...


class FusedSegments:
    """One block's segments, with our kernel for the norm and the rotary positions."""

    def __init__(self, block: Block, inner: Projecting) -> None:
        self._config, self._project, self.after_attention = block.config, inner.project, inner.after_attention
        self._gains = (block.self_attn.norm_q.weight, block.self_attn.norm_k.weight)

    def before_attention(
        self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor, into: PagedKeys | None = None
    ) -> tuple[Tensor, ...]:
        qkv = self._project(x, modulation).view(len(x), 3, self._config.heads, -1)
        norm_rope(qkv, self._gains, cos, sin, self._config.eps, into)
        return qkv.unbind(1)

    def keys_values(self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        return self.before_attention(x, modulation, cos, sin)[1:]


class FusedTransformer(Transformer):
    """A transformer whose prefill has that kernel write keys and values straight into the cache."""

    segments: Sequence[FusedSegments]
    attention: KernelAttention

    def prefill(self, tokens: Tokens, group_sizes: Sequence[int], text: TextKeys, cache: Cache) -> None:
        ends = accumulate(group_sizes)
        groups = [Group(size, cache.length + end) for size, end in zip(group_sizes, ends, strict=True)]
        x, (_, modulation) = tokens.x, self.time(None)
        for layer, segments in enumerate(self.segments):
            q, _, _ = segments.before_attention(x, modulation, tokens.cos, tokens.sin, cache.paged(layer, cache.length))
            if layer < len(self.segments) - 1:
                attended = self.attention.read_prefixes(q, cache, layer, groups)
                x = self._finish(layer, x, attended, modulation, text, tokens)
        cache.length = groups[-1].visible
