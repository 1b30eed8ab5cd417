"""One world's way through the experts: generate a chunk, remember it, and go on."""

import contextlib
from collections.abc import Sequence

import torch
from torch import Tensor

from worldloom.engine.cache import PagePool
from worldloom.engine.config import PATCH
from worldloom.engine.pages import OutOfPagesError
from worldloom.engine.tokens import frame_tokens
from worldloom.engine.transformer import Transformer
from worldloom.families.worldplay2.context import AttentionContext, CachedMemory, JointMemory
from worldloom.families.worldplay2.past import EncodedPrompt, Past
from worldloom.families.worldplay2.samplers import Noise, SamplerStep, sample
from worldloom.world.action import Action
from worldloom.world.settings import Settings

IDLE_ROWS = {Action(perspective="fps").row(), Action(perspective="tps").row()}


class Rollout:
    def __init__(
        self, transformers: Sequence[Transformer], pool: PagePool, settings: Settings, negative: EncodedPrompt | None
    ) -> None:
        self.transformers, self.pool, self.settings, self.negative = transformers, pool, settings, negative
        self.past = Past([transformer.expert for transformer in transformers], settings)
        self.kept: tuple[int, ...] = ()
        self._memory = self._new_memory()
        self._spare: AttentionContext | None = None
        self._prepared: tuple[int, ...] = ()

    def generate(self, y: Tensor, action_rows: Tensor, prompt: EncodedPrompt, noise: Noise) -> Tensor:
        """The next chunk's latents. The memory does not change."""
        start = len(self.kept) * self.settings.chunk_length
        rows, columns = y.shape[2] // PATCH, y.shape[3] // PATCH

        def predict(x: Tensor, step: SamplerStep) -> Tensor:
            index = min(step.expert, len(self.transformers) - 1)
            transformer = self.transformers[index]
            expert, (tau, _) = transformer.expert, transformer.time(step.timestep)
            tokens = frame_tokens(expert, torch.cat([x, y]), action_rows, start)
            predicts = expert.config.predicts

            def output(text: EncodedPrompt) -> Tensor:
                states = self._memory.denoise(index, tokens, step.timestep, text)
                return expert.head(states, tau, rows, columns, step.head if predicts == "displacement" else 0)

            result = output(prompt)
            if self.negative is not None:
                result = output(self.negative).lerp(result, self.settings.guidance)
            if predicts == "clean":
                return result
            return x + result if predicts == "displacement" else x - step.sigma * result

        latents, hold = sample(self.settings, predict, noise), self.transformers[0].expert.hold
        if hold and self._rests(action_rows, prompt):
            # Taken from every frame alike, so that rain goes on falling.
            drift = latents[:, -1:] - self.past.last_frame[: len(latents)]
            return latents - drift * (drift.square().mean(0) < hold**2)
        return latents

    def keep(self, kept: tuple[int, ...], current: EncodedPrompt) -> None:
        """Make the memory of exactly these chunks of the past, and forget the others."""
        if self._spare and self._prepared and not _starts(kept, self.kept) and _starts(kept, self._prepared):
            self._memory, self._spare, self._prepared = self._spare, self._memory, ()
        self._memory.hold(kept, True, current)
        self.kept = kept
        self.past.entries = {chunk: self.past.entries[chunk] for chunk in kept}

    def prepare(self, chunks: tuple[int, ...], current: EncodedPrompt) -> None:
        """Build the start of a later memory in spare pages. Without any, `keep` does all the work when it comes."""
        if self._spare is None and self.settings.variant != "bi":
            with contextlib.suppress(OutOfPagesError):
                self._spare = self._new_memory()
        if self._spare is not None:
            self._spare.hold(chunks, False, current)
            self._prepared = chunks

    def release(self) -> None:
        self._memory.release()
        if self._spare is not None:
            self._spare.release()

    def _rests(self, action_rows: Tensor, prompt: EncodedPrompt) -> bool:
        """Whether the last chunk and the next have no motion, and one prompt and perspective."""
        if not self.kept:
            return False
        last = self.past.entries[self.kept[-1]]
        rows = {tuple(row) for row in torch.cat([last.action_rows, action_rows]).tolist()}
        return len(rows) == 1 and rows <= IDLE_ROWS and prompt.embedding.equal(last.prompt.embedding)

    def _new_memory(self) -> AttentionContext:
        if self.settings.variant == "bi":
            return JointMemory(self.transformers, self.past)
        return CachedMemory(self.transformers, self.past, self.pool, self.negative)


def _starts(chunks: tuple[int, ...], start: tuple[int, ...]) -> bool:
    return chunks[: len(start)] == start
