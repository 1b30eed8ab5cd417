"""One world in ABot-World's denoiser: four passes make a chunk, and a fifth gives the keys that later chunks see."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from worldloom.engine.cache import PagePool
from worldloom.engine.config import PATCH
from worldloom.engine.rope import rotation
from worldloom.engine.tokens import Tokens, joined
from worldloom.engine.transformer import TextKeys, Transformer
from worldloom.engine.window import WindowCache
from worldloom.families.abot.expert import AdapterExpert
from worldloom.families.abot.keys import key_row
from worldloom.families.abot.window import COST, reference_times, time_base
from worldloom.families.base import ChunkConditions, FinishedChunk, Generated, Noise, Rollout
from worldloom.world.settings import Settings

SIGMAS = (1.0, 15 / 16, 5 / 6, 5 / 8)  # 1, 0.75, 0.5 and 0.25, with a shift of 5


class WindowRollout(Rollout):
    """Owns a world's cache, which holds its references and its window, and the keys of its current prompt."""

    def __init__(self, transformer: Transformer, pool: PagePool, settings: Settings) -> None:
        self._transformer, self._expert, self._settings = transformer, cast(AdapterExpert, transformer.expert), settings
        self._grid = (settings.grid[0] // PATCH, settings.grid[1] // PATCH)
        lasting = COST.reference_tokens(settings)
        self._cache = WindowCache(pool, lasting, COST.cache_tokens(settings) - lasting)
        self._next_chunk = 0
        self._text: tuple[Tensor, TextKeys] | None = None

    def generate(self, chunk: ChunkConditions, noise: Noise) -> Generated:
        return self.revise(chunk, noise, chunk.image[0][:, :0])

    def revise(self, chunk: ChunkConditions, noise: Noise, shown: Tensor) -> Generated:
        """Each step sees the shown frames with its own noise, so it has the shapes that it was warmed up for."""
        image, has_image, *_ = chunk.image
        known = image[:, : int(chunk.number == 0 and bool(has_image))]  # Chunk 0 starts with the image, free of noise.
        count, text, blank = known.shape[1], self._read_text(chunk.text), self._blank(chunk)
        start = count * self._grid[0] * self._grid[1]
        clean = joined([self._references(chunk), self._filled(blank, known, 0)]) if chunk.number == 0 else None
        latents = image.new_zeros(())
        for step, sigma in enumerate(SIGMAS):
            noisy = (1 - sigma) * latents + sigma * noise(step)[:, count:]
            tokens, timestep = self._filled(blank, noisy, start), 1000 * sigma
            if clean:
                states = self._transformer.denoise_jointly(tokens, timestep, text, clean)
            else:
                states = self._transformer.denoise(tokens, timestep, text, self._cache)
            latents = noisy - sigma * self._expert.head(states, self._transformer.time(timestep)[0], *self._grid)
            latents[:, : shown[:, count:].shape[1]] = shown[:, count:]
        return Generated(torch.cat([known, latents], 1).to(self._expert.dtype))

    def remember(self, chunks: Sequence[FinishedChunk], memory: Any) -> None:
        for chunk, latents, *_ in chunks:
            assert latents is not None
            if chunk.number != self._next_chunk:  # A restore skips to the window.
                self._cache.empty_ring()
            tokens = self._filled(self._blank(chunk), latents, 0)
            tokens = tokens if chunk.number else joined([self._references(chunk), tokens])
            self._transformer.slide(tokens, self._read_text(chunk.text), self._cache)
            self._cache.advance(len(tokens))
            self._next_chunk = chunk.number + 1
            # Rotations add up, so moving the keys back in time needs no copy of them from before their first.
            if jump := time_base(self._settings, self._next_chunk) - time_base(self._settings, chunk.number):
                self._cache.rotate_ring(*rotation(self._expert.config, self._on_device([-jump]), 1, 1))

    def release(self) -> None:
        self._cache.release()

    def _read_text(self, embedding: Tensor) -> TextKeys:
        if self._text is None or self._text[0] is not embedding:
            self._text = embedding, self._transformer.read_text(embedding)
        return self._text[1]

    def _blank(self, chunk: ChunkConditions) -> Tokens:
        """The chunk's tokens before any latents are added: its action map, and its positions."""
        first = chunk.number * len(chunk.actions) - time_base(self._settings, chunk.number)
        keys = self._on_device([key_row(action) for action in chunk.actions]).to(self._expert.dtype)
        action_map = self._expert.adapter(keys, *self._grid).flatten(0, 2)
        return self._placed(action_map, range(first, first + len(keys)), self._grid)

    def _filled(self, blank: Tokens, latents: Tensor, start: int) -> Tokens:
        """The tokens of some of the chunk's frames, from its token `start` on."""
        x = self._expert.patch(latents)
        own = slice(start, start + len(x))
        return Tokens(x + blank.x[own], blank.cos[own], blank.sin[own], blank.actions, blank.action_index[own])

    def _references(self, chunk: ChunkConditions) -> Tokens:
        """An empty slot's tokens are zeros, and are attended like any others."""
        *_, latents, filled = chunk.image
        x = self._expert.patch(latents).unflatten(0, (len(filled), -1)) * filled[:, None, None]
        side = latents.shape[-1] // PATCH
        return self._placed(x.flatten(0, 1), reference_times(self._settings), (side, side))

    def _placed(self, x: Tensor, times: Sequence[int], grid: tuple[int, int]) -> Tokens:
        cos, sin = rotation(self._expert.config, self._on_device(times), *grid)
        # The engine's segments take an action for each frame, which these blocks never read.
        unread = x.new_zeros(len(times), x.shape[1], dtype=self._expert.dtype), x.new_zeros(len(x), dtype=torch.long)
        return Tokens(x, cos, sin, *unread)

    def _on_device(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self._expert.device)
