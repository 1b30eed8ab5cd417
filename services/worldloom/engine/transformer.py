"""An expert's passes over tokens: its blocks' segments, with attention between them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from worldloom.engine.attention import Attention, Group
from worldloom.engine.backends import Segments
from worldloom.engine.cache import Cache
from worldloom.engine.expert import Expert
from worldloom.engine.tokens import Tokens


@dataclass(frozen=True)
class TextKeys:
    """A prompt as one expert's cross-attention reads it."""

    layers: list[tuple[Tensor, Tensor]]  # keys and values
    bias: Tensor


class Transformer:
    """Runs one expert's blocks with a chosen back end and attention. It holds nothing of any world."""

    def __init__(
        self, expert: Expert, segments: Sequence[Segments], attention: Attention, backend: str = "torch"
    ) -> None:
        self.expert = expert
        self.segments = segments
        self.attention = attention
        self.backend = backend  # the value of --backend that made the segments
        self.time = functools.lru_cache(maxsize=256)(self._time)

    def read_text(self, embedding: Tensor) -> TextKeys:
        text, bias = self.expert.text(embedding)
        return TextKeys([block.text_keys_values(text) for block in self.expert.blocks], bias)  # type: ignore[operator]

    def denoise(self, chunk: Tokens, timestep: float, text: TextKeys, cache: Cache | None) -> Tensor:
        """The chunk's final states. It sees the whole cache and itself."""
        x, (_, modulation) = chunk.x, self.time(timestep)
        for layer, segments in enumerate(self.segments):
            q, k, v = segments.before_attention(x, modulation, chunk.cos, chunk.sin)
            x = self._finish(layer, x, self.attention.attend(q, k, v, cache, layer), modulation, text, chunk)
        return x

    def denoise_jointly(self, chunk: Tokens, timestep: float, text: TextKeys, memory: Tokens) -> Tensor:
        """As `denoise`, but with no cache: the memory's tokens run too, and see the chunk."""
        x, (_, modulation) = chunk.x, self.time(timestep)
        past, (_, past_modulation) = memory.x, self.time(None)
        for layer, segments in enumerate(self.segments):
            projected = zip(
                segments.before_attention(past, past_modulation, memory.cos, memory.sin),
                segments.before_attention(x, modulation, chunk.cos, chunk.sin),
                strict=True,
            )
            q, k, v = (torch.cat(pair) for pair in projected)
            last = layer == len(self.segments) - 1
            attended = self.attention.attend(q[len(past) :] if last else q, k, v, None, layer)
            if not last:
                past = self._finish(layer, past, attended[: len(past)], past_modulation, text, memory)
            x = self._finish(layer, x, attended[-len(x) :], modulation, text, chunk)
        return x

    def prefill(self, tokens: Tokens, group_sizes: Sequence[int], text: TextKeys, cache: Cache) -> None:
        """Add finished tokens to the cache. Each group sees all before it and itself."""
        groups, end = [], cache.length
        for size in group_sizes:
            end += size
            groups.append(Group(size, end))
        x, (_, modulation) = tokens.x, self.time(None)
        *inner, last = self.segments
        for layer, segments in enumerate(inner):
            q, k, v = segments.before_attention(x, modulation, tokens.cos, tokens.sin)
            x = self._finish(layer, x, self.attention.prefill(q, k, v, cache, layer, groups), modulation, text, tokens)
        k, v = last.keys_values(x, modulation, tokens.cos, tokens.sin)
        self.attention.append(k, v, cache, len(inner))
        cache.length = end

    def slide(self, chunk: Tokens, text: TextKeys, cache: Cache) -> None:
        """Write finished tokens that see the whole cache and themselves. The caller then advances the cache.

        A layer is written only after it has attended, so the tokens may take the place of older ones.
        """
        x, (_, modulation) = chunk.x, self.time(None)
        *inner, last = self.segments
        for layer, segments in enumerate(inner):
            q, k, v = segments.before_attention(x, modulation, chunk.cos, chunk.sin)
            attended = self.attention.attend(q, k, v, cache, layer)
            self.attention.append(k, v, cache, layer)
            x = self._finish(layer, x, attended, modulation, text, chunk)
        k, v = last.keys_values(x, modulation, chunk.cos, chunk.sin)
        self.attention.append(k, v, cache, len(inner))

    def _finish(
        self, layer: int, x: Tensor, attended: Tensor, modulation: Tensor, text: TextKeys, tokens: Tokens
    ) -> Tensor:
        return self.segments[layer].after_attention(
            x, attended, modulation, *text.layers[layer], text.bias, tokens.actions, tokens.action_index
        )

    def _time(self, timestep: float | None) -> tuple[Tensor, Tensor]:
        """The conditioning of a timestep. None stands for the memory's, which is 0 in the dtype of the weights."""
        value = torch.tensor(timestep or 0.0, dtype=torch.float64, device=self.expert.device)
        return self.expert.time(value, self.expert.dtype if timestep is None else torch.float32)
