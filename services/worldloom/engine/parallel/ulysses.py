"""Ulysses sequence parallelism: a rank runs the segments on its share of the tokens, and attention on its heads.

Shares are padded to one size, so that every exchange is even and no rank is ever left with nothing. Attention never
sees a padding token, and padding heads are zeros that nobody reads.
"""

import dataclasses
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.engine.attention import Attention, Group
from worldloom.engine.cache import Cache
from worldloom.engine.config import ExpertConfig
from worldloom.engine.parallel.ranks import Ranks
from worldloom.engine.tokens import Tokens
from worldloom.engine.transformer import TextKeys, Transformer


def own_heads(config: ExpertConfig, ranks: int) -> ExpertConfig:
    """The sizes that one rank's attention and cache have."""
    heads = math.ceil(config.heads / ranks)
    return dataclasses.replace(config, heads=heads, dim=heads * config.head_width)


class UlyssesAttention:
    """Takes and gives a share of the tokens with all heads. `inner` gets all tokens with a share of the heads."""

    def __init__(self, inner: Attention, ranks: Ranks) -> None:
        self.inner, self.ranks, self.name = inner, ranks, inner.name
        self.runs: Sequence[int] = ()  # the whole lengths of the runs whose shares the keys hold, end to end

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache | None, layer: int) -> Tensor:
        if len(q) == len(k):
            runs, whole = self.runs, self._by_heads(self.runs, q, k, v)
        else:  # Only the last run asks.
            runs = self.runs[-1:]
            whole = self._by_heads(runs, q) + self._by_heads(self.runs, k, v)
        queries, keys, values = whole
        return self._by_tokens(runs, self.inner.attend(queries, keys, values, cache, layer), q.shape[1])

    def append(self, k: Tensor, v: Tensor, cache: Cache, layer: int) -> None:
        keys, values = self._by_heads(self.runs, k, v)
        self.inner.append(keys, values, cache, layer)

    def prefill(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache, layer: int, groups: Sequence[Group]) -> Tensor:
        queries, keys, values = self._by_heads(self.runs, q, k, v)
        return self._by_tokens(self.runs, self.inner.prefill(queries, keys, values, cache, layer, groups), q.shape[1])

    def _by_heads(self, runs: Sequence[int], *tensors: Tensor) -> tuple[Tensor, ...]:
        """All of them in one exchange."""
        count = self.ranks.count
        padded = [_padded(tensor, 1, count).unflatten(1, (count, -1)).transpose(0, 1) for tensor in tensors]
        received = self.ranks.all_to_all(torch.stack(padded, 2))  # (rank, tokens, tensor, heads, head width)
        shares = received.split([math.ceil(run / count) for run in runs], 1)
        return _joined([share.flatten(0, 1)[:run] for share, run in zip(shares, runs, strict=True)], 0).unbind(1)

    def _by_tokens(self, runs: Sequence[int], attended: Tensor, heads: int) -> Tensor:
        count = self.ranks.count
        shares = [_padded(run, 0, count).unflatten(0, (count, -1)) for run in attended.split(list(runs))]
        return self.ranks.all_to_all(_joined(shares, 1)).transpose(0, 1).flatten(1, 2)[:, :heads].contiguous()


class UlyssesTransformer(Transformer):
    """Every rank is given all the tokens, and gets all the results."""

    attention: UlyssesAttention

    def __init__(self, inner: Transformer, ranks: Ranks) -> None:
        # Not inner's own passes: a fused prefill writes the cache before the keys have reached their rank.
        super().__init__(inner.expert, inner.segments, UlyssesAttention(inner.attention, ranks), inner.backend)
        self.ranks = ranks

    def denoise(self, chunk: Tokens, timestep: float, text: TextKeys, cache: Cache | None) -> Tensor:
        (share,) = self._shares(chunk)
        return self._whole(super().denoise(share, timestep, text, cache), chunk)

    def denoise_jointly(self, chunk: Tokens, timestep: float, text: TextKeys, memory: Tokens) -> Tensor:
        memory_share, share = self._shares(memory, chunk)
        return self._whole(super().denoise_jointly(share, timestep, text, memory_share), chunk)

    def prefill(self, tokens: Tokens, group_sizes: Sequence[int], text: TextKeys, cache: Cache) -> None:
        (share,) = self._shares(tokens)
        super().prefill(share, group_sizes, text, cache)

    def slide(self, chunk: Tokens, text: TextKeys, cache: Cache) -> None:
        (share,) = self._shares(chunk)
        super().slide(share, text, cache)

    def _shares(self, *runs: Tokens) -> list[Tokens]:
        """This rank's part of each run. Past the end, the last token repeats."""
        self.attention.runs = [len(run) for run in runs]
        shares = []
        for run in runs:
            size = math.ceil(len(run) / self.ranks.count)
            own = (self.ranks.rank * size + torch.arange(size, device=run.x.device)).clamp(max=len(run) - 1)
            shares.append(Tokens(run.x[own], run.cos[own], run.sin[own], run.actions, run.action_index[own]))
        return shares

    def _whole(self, states: Tensor, chunk: Tokens) -> Tensor:
        return self.ranks.gather(states).flatten(0, 1)[: len(chunk)]


def _padded(tensor: Tensor, dim: int, multiple: int) -> Tensor:
    missing = -tensor.shape[dim] % multiple
    return F.pad(tensor, (0, 0) * (tensor.ndim - dim - 1) + (0, missing)) if missing else tensor


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
