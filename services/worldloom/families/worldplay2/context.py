"""The past as the chunk's tokens see it: a cache for Fast and AR, and plain tokens for BI."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Protocol

from torch import Tensor

from worldloom.engine.cache import Cache, PagePool
from worldloom.engine.tokens import Tokens, joined
from worldloom.engine.transformer import Transformer
from worldloom.families.worldplay2.memory import COST
from worldloom.families.worldplay2.past import EncodedPrompt, Part, Past

# A GPU reads all the weights for each pass, so it prefills many parts at once. A CPU takes one part at a time:
# a restored cache then comes from matrix products of the same shapes, and equals the lost one bit for bit.
GPU_PREFILL_TOKENS = 8192


class AttentionContext(Protocol):
    """The kept chunks of one world, in the form that its next chunk attends to."""

    def hold(self, kept: Sequence[int], anchored: bool, current: EncodedPrompt) -> None:
        """Come to hold exactly these chunks, reusing what is held if they start with it."""

    def denoise(self, expert: int, chunk: Tokens, timestep: float, prompt: EncodedPrompt) -> Tensor: ...

    def release(self) -> None: ...


class CachedMemory:
    """Owns a paged cache for each expert, and another for each under the negative prompt."""

    def __init__(self, transformers: Sequence[Transformer], past: Past, pool: PagePool, negative: EncodedPrompt | None):
        self.transformers, self.past, self.negative = transformers, past, negative
        self._batch_tokens = GPU_PREFILL_TOKENS if pool.device.type == "cuda" else 0
        self._held: Sequence[int] = ()
        self._anchor_tokens = 0
        self._caches: dict[tuple[int, bool], Cache] = {}  # by expert, and whether it is the negative prompt's
        tokens = COST.cache_tokens(past.settings)
        try:
            for expert in range(len(transformers)):
                for is_negative in (False, True) if negative else (False,):
                    self._caches[expert, is_negative] = Cache(pool.of_expert(expert), tokens)
        except BaseException:
            self.release()
            raise

    def hold(self, kept: Sequence[int], anchored: bool, current: EncodedPrompt) -> None:
        reused = _reusable(self._held, kept)
        anchor_tokens = 0
        # The last expert first: if they are offloaded, it is the one that a chunk leaves on the device.
        for (expert, is_negative), cache in reversed(self._caches.items()):
            cache.length = cache.length - self._anchor_tokens if reused else 0
            anchor = [self.past.anchor(expert, kept)] if anchored else []
            anchor_tokens = sum(len(part.tokens) for part in anchor)
            parts: Iterator[Part] = chain(_new_parts(self.past, expert, kept, reused), anchor)
            if is_negative and self.negative:
                parts = (part._replace(prompt=self.negative) for part in parts)
            for prompt, run in groupby(parts, lambda part: part.prompt):
                transformer = self.transformers[expert]
                for batch in _batches(run, self._batch_tokens):
                    sizes = [size for part in batch for size in part.group_sizes]
                    transformer.prefill(joined([part.tokens for part in batch]), sizes, prompt.keys(transformer), cache)
                if prompt not in (current, self.negative):
                    prompt.shrink()
        self._held, self._anchor_tokens = kept, anchor_tokens

    def denoise(self, expert: int, chunk: Tokens, timestep: float, prompt: EncodedPrompt) -> Tensor:
        transformer, cache = self.transformers[expert], self._caches[expert, prompt is self.negative]
        return transformer.denoise(chunk, timestep, prompt.keys(transformer), cache)

    def release(self) -> None:
        for cache in self._caches.values():
            cache.release()
        self._caches = {}


class JointMemory:
    """Owns the past as plain tokens, which BI runs through the blocks again with every step."""

    def __init__(self, transformers: Sequence[Transformer], past: Past) -> None:
        self.transformers, self.past = transformers, past
        self._held: Sequence[int] = ()
        self._lasting: list[list[Tokens]] = [[] for _ in transformers]  # the sink and the history
        self._tokens: list[Tokens] = []

    def hold(self, kept: Sequence[int], anchored: bool, current: EncodedPrompt) -> None:
        reused = _reusable(self._held, kept)
        self._held, self._tokens = kept, []
        for expert, lasting in enumerate(self._lasting):
            if not reused:
                lasting.clear()
            lasting += [part.tokens for part in _new_parts(self.past, expert, kept, reused)]
            self._tokens.append(joined([*lasting, self.past.anchor(expert, kept).tokens]))

    def denoise(self, expert: int, chunk: Tokens, timestep: float, prompt: EncodedPrompt) -> Tensor:
        transformer = self.transformers[expert]
        if not self._tokens:
            return transformer.denoise(chunk, timestep, prompt.keys(transformer), None)
        return transformer.denoise_jointly(chunk, timestep, prompt.keys(transformer), self._tokens[expert])

    def release(self) -> None:
        self._held, self._lasting, self._tokens = (), [], []


def _reusable(held: Sequence[int], kept: Sequence[int]) -> int:
    """Keys have seen all that came before them, so the held chunks serve only if the kept ones start with them."""
    return len(held) if tuple(kept[: len(held)]) == tuple(held) else 0


def _new_parts(past: Past, expert: int, kept: Sequence[int], reused: int) -> Iterator[Part]:
    if not reused:
        yield from past.sink(expert)
    for rank in range(reused, len(kept)):
        yield past.history(expert, kept[rank], rank)


def _batches(parts: Iterable[Part], tokens: int) -> Iterator[list[Part]]:
    batch: list[Part] = []
    for part in parts:
        if batch and sum(len(member.tokens) for member in (*batch, part)) > tokens:
            yield batch
            batch = []
        batch.append(part)
    yield batch
