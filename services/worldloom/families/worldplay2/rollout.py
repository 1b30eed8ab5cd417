"""One world's way through the experts: generate a chunk, remember it, and go on."""

import contextlib
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from worldloom.engine.cache import PagePool
from worldloom.engine.config import PATCH
from worldloom.engine.pages import OutOfPagesError
from worldloom.engine.transformer import Transformer
from worldloom.families.base import ChunkConditions, FinishedChunk, Generated, Noise, Rollout
from worldloom.families.worldplay2.context import AttentionContext, CachedMemory, JointMemory
from worldloom.families.worldplay2.expert import MemoryExpert, frame_tokens
from worldloom.families.worldplay2.memory import Memory
from worldloom.families.worldplay2.past import EncodedPrompt, Past, PastChunk
from worldloom.families.worldplay2.samplers import SamplerStep, holding, sample
from worldloom.world.action import Action
from worldloom.world.settings import Settings

IDLE_ROWS = {Action(perspective="fps").row(), Action(perspective="tps").row()}


class ExpertRollout(Rollout):
    """Owns one world's past, the attention context that is made of it, and the spare one that replaces it."""

    def __init__(
        self,
        transformers: Sequence[Transformer],
        pool: PagePool,
        settings: Settings,
        negative_text: Tensor | None = None,
        endless: bool = False,
    ) -> None:
        self.transformers, self.pool, self.settings, self.endless = transformers, pool, settings, endless
        self.negative = None if negative_text is None else EncodedPrompt(negative_text)
        self.experts = [cast(MemoryExpert, transformer.expert) for transformer in transformers]
        self.past, self.memory = Past(self.experts, settings), Memory()
        self.kept: tuple[int, ...] = ()
        self._context = self._new_context()
        self._spare: AttentionContext | None = None
        self._prepared: tuple[int, ...] = ()
        self._prompt: EncodedPrompt | None = None

    def generate(self, chunk: ChunkConditions, noise: Noise) -> Generated:
        return self.revise(chunk, noise, None)

    def revise(self, chunk: ChunkConditions, noise: Noise, shown: Tensor | None) -> Generated:
        y = _y(chunk.image[0], len(chunk.actions))
        latents = self.denoise(y, self._rows(chunk), self._read(chunk.text), noise, shown)
        return Generated(latents, self.memory.after(chunk.actions, self.settings.memory_budget))

    def remember(self, chunks: Sequence[FinishedChunk], memory: Memory | None) -> dict[int, Tensor]:
        computed = {}
        for chunk, latents, low_res, features in chunks:
            assert low_res is not None
            if latents is not None:
                video = torch.cat([latents, _y(chunk.image[0], latents.shape[1])])
                computed[chunk.number] = self.past.compress(chunk.number, video)
            low_res, prompt = torch.cat([low_res, _y(chunk.image[1], low_res.shape[1])]), self._read(chunk.text)
            features = computed[chunk.number] if features is None else features
            self.past.entries[chunk.number] = PastChunk(self._rows(chunk), low_res, features, prompt)
        if memory is not None:
            self.memory = memory
            self.keep(memory.kept, prompt)
            if self.endless and (early := memory.prepare(self.settings.memory_budget)):
                self.prepare(early, prompt)
        return computed

    def denoise(
        self, y: Tensor, action_rows: Tensor, prompt: EncodedPrompt, noise: Noise, shown: Tensor | None = None
    ) -> Tensor:
        """Sample the next chunk's latents, of which the first may already have been `shown`."""
        start = len(self.kept) * self.settings.chunk_length
        rows, columns = y.shape[2] // PATCH, y.shape[3] // PATCH

        def predict(x: Tensor, step: SamplerStep) -> Tensor:
            index = min(step.expert, len(self.transformers) - 1)
            transformer = self.transformers[index]
            expert, (tau, _) = self.experts[index], transformer.time(step.timestep)
            tokens = frame_tokens(expert, torch.cat([x, y]), action_rows, start)
            predicts = expert.config.predicts

            def output(text: EncodedPrompt) -> Tensor:
                states = self._context.denoise(index, tokens, step.timestep, text)
                return expert.head(states, tau, rows, columns, step.head if predicts == "displacement" else 0)

            result = output(prompt)
            if self.negative is not None:
                result = output(self.negative).lerp(result, self.settings.guidance)
            if predicts == "clean":
                return result
            return x + result if predicts == "displacement" else x - step.sigma * result

        latents = sample(self.settings, predict if shown is None else holding(predict, shown), noise)
        hold = self.experts[0].hold
        if hold and self._rests(action_rows, prompt):
            # Taken from every frame alike, so that rain goes on falling.
            drift = latents[:, -1:] - self.past.last_frame[: len(latents)]
            return latents - drift * (drift.square().mean(0) < hold**2)
        return latents

    def keep(self, kept: tuple[int, ...], current: EncodedPrompt) -> None:
        """Make the memory of exactly these chunks of the past, and forget the others."""
        if self._spare and self._prepared and not _starts(kept, self.kept) and _starts(kept, self._prepared):
            self._context, self._spare, self._prepared = self._spare, self._context, ()
        self._context.hold(kept, True, current)
        self.kept = kept
        self.past.entries = {chunk: self.past.entries[chunk] for chunk in kept}

    def prepare(self, chunks: tuple[int, ...], current: EncodedPrompt) -> None:
        """Build the start of a later memory in spare pages. Without any, `keep` does all the work when it comes."""
        if self._spare is None and self.settings.variant != "bi":
            with contextlib.suppress(OutOfPagesError):
                self._spare = self._new_context()
        if self._spare is not None:
            self._spare.hold(chunks, False, current)
            self._prepared = chunks

    def release(self) -> None:
        self._context.release()
        if self._spare is not None:
            self._spare.release()

    def _read(self, text: Tensor) -> EncodedPrompt:
        """Make this the current prompt. Only the current one keeps its keys."""
        if self._prompt is not None:
            if self._prompt.embedding is text or self._prompt.embedding.equal(text):
                return self._prompt
            self._prompt.shrink()
        self._prompt = EncodedPrompt(text)
        return self._prompt

    def _rows(self, chunk: ChunkConditions) -> Tensor:
        return torch.tensor([action.row() for action in chunk.actions], dtype=torch.float32).to(self.pool.device)

    def _rests(self, action_rows: Tensor, prompt: EncodedPrompt) -> bool:
        """Whether the last chunk and the next have no motion, and one prompt and perspective."""
        if not self.kept:
            return False
        last = self.past.entries[self.kept[-1]]
        rows = {tuple(row) for row in torch.cat([last.action_rows, action_rows]).tolist()}
        return len(rows) == 1 and rows <= IDLE_ROWS and prompt.embedding.equal(last.prompt.embedding)

    def _new_context(self) -> AttentionContext:
        if self.settings.variant == "bi":
            return JointMemory(self.transformers, self.past)
        return CachedMemory(self.transformers, self.past, self.pool, self.negative)


def _y(given: Tensor, frames: int) -> Tensor:
    """Repeat the last frame to the chunk's end. Once the image's frames are steady there is one, and no copy."""
    missing = frames - given.shape[1]
    if given.shape[1] == 1 or not missing:
        return given.expand(-1, frames, -1, -1)
    return torch.cat([given, given[:, -1:].expand(-1, missing, -1, -1)], 1)


def _starts(chunks: tuple[int, ...], start: tuple[int, ...]) -> bool:
    return chunks[: len(start)] == start
