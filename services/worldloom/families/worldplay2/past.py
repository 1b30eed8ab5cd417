"""What a world remembers, before any of it becomes keys and values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from worldloom.engine.tokens import Tokens
from worldloom.engine.transformer import TextKeys, Transformer
from worldloom.families.worldplay2.compressor import CompressorState
from worldloom.families.worldplay2.expert import MemoryExpert, frame_tokens, history_tokens
from worldloom.world.settings import Settings


@dataclass(eq=False)
class EncodedPrompt:
    """A prompt's embedding, and its cross-attention keys for each expert that has read it."""

    embedding: Tensor
    _keys: dict[Transformer, TextKeys] = field(default_factory=dict)

    def keys(self, transformer: Transformer) -> TextKeys:
        if transformer not in self._keys:
            self._keys[transformer] = transformer.read_text(self.embedding)
        return self._keys[transformer]

    def shrink(self) -> None:
        """Keep only the embedding, which at full size is two hundred times smaller than its keys."""
        self._keys.clear()


class PastChunk(NamedTuple):
    """One finished chunk."""

    action_rows: Tensor
    low_res: Tensor  # joined to its y
    features: Tensor  # (experts, tokens, width)
    prompt: EncodedPrompt


class Part(NamedTuple):
    """A run of memory tokens, with the prompt under which they are read."""

    tokens: Tokens
    group_sizes: list[int]  # for a prefill: each group sees all before it and itself
    prompt: EncodedPrompt


class Past:
    """Owns a world's kept chunks, its sink and anchor frames, and its compressors' streams.

    Chunks are named by their index in the world, and placed in time by their rank among those kept.
    """

    def __init__(self, experts: Sequence[MemoryExpert], settings: Settings) -> None:
        self.experts, self.settings = experts, settings
        self._next_chunk = 0  # that the compressors expect
        self.entries: dict[int, PastChunk] = {}
        self._sink = self._anchor = torch.empty(0)
        self._compressors: list[CompressorState] = [{} for _ in experts]

    @property
    def last_frame(self) -> Tensor:
        return self._anchor[:, -1:]

    def compress(self, chunk: int, video: Tensor) -> Tensor:
        """Stream a chunk's latents and y through the compressors, afresh unless it follows the last one."""
        if chunk != self._next_chunk:
            self._compressors = [{} for _ in self.experts]
        self._next_chunk = chunk + 1
        if chunk == 0:
            self._sink = video[:, : self.settings.sink]
        self._anchor = video[:, -self.settings.anchor :]
        streams = zip(self.experts, self._compressors, strict=True)
        return torch.cat([expert.memory_compress(video[None], state) for expert, state in streams])

    def sink(self, expert: int) -> list[Part]:
        if self.settings.sink == 0:
            return []
        entry = self.entries[0]
        tokens = frame_tokens(self.experts[expert], self._sink, entry.action_rows[: self.settings.sink], 0)
        return [Part(tokens, [len(tokens)], entry.prompt)]

    def history(self, expert: int, chunk: int, rank: int) -> Part:
        entry, length, network = self.entries[chunk], self.settings.chunk_length, self.experts[expert]
        tokens = history_tokens(network, entry.low_res, entry.features[expert], entry.action_rows, rank * length)
        frames = length // 2
        sizes = [min(2, frames - first) * len(tokens) // frames for first in range(0, frames, 2)]
        return Part(tokens, sizes, entry.prompt)

    def anchor(self, expert: int, kept: Sequence[int]) -> Part:
        entry, count = self.entries[kept[-1]], self.settings.anchor
        start = len(kept) * self.settings.chunk_length - count
        tokens = frame_tokens(self.experts[expert], self._anchor, entry.action_rows[-count:], start)
        return Part(tokens, [len(tokens)], entry.prompt)
