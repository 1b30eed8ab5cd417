"""Fits one world's words to its model's limit, with the encoder's own token counts, and says what did not fit."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from worldloom.journal.types import Chunk, Inputs, Start
from worldloom.router.fleet.encoder import RemoteEncoder
from worldloom.world.composition import Composition, Loss, PromptParts, compose, whole_text
from worldloom.world.prompt import MAX_PROMPT_CHARACTERS
from worldloom.world.runs import quoted
from worldloom.world.spec import ModelSpec
from worldloom.world.story import Event

MAX_WORDS_KEPT = 60_000  # more than a full description and the most events can hold
TEXTS_KEPT = 16


@dataclass(frozen=True)
class _Fitted:
    """A text that was composed from some parts."""

    parts: PromptParts
    text: str
    warning: str  # for the player, or "" if the model reads every word


class Composer:
    """Composes each chunk's text. It keeps token counts and the last few texts, so most chunks ask no encoder."""

    def __init__(self, start: Start, encoder: RemoteEncoder) -> None:
        self.negative_warning = ""  # about the negative prompt; known once a text has been composed
        self._start, self._encoder = start, encoder
        self._model: ModelSpec | None = None
        self._tokens: dict[str, int] = {}  # by word
        self._recent: list[_Fitted] = []  # the last used at the end
        self._fitting = asyncio.Lock()

    async def text(self, parts: PromptParts) -> str:
        if not (fitted := self._find(parts)):
            async with self._fitting:  # A chunk often asks for the text that is being prepared for it.
                fitted = self._find(parts) or _Fitted(parts, *await self._fit(parts))
        self._recent = [*(each for each in self._recent if each is not fitted), fitted][-TEXTS_KEPT:]
        return fitted.text

    def warning(self, chunk: Chunk) -> str | None:
        """What the chunk's text leaves out. None if it was made with an earlier text, because the encoder was slow."""
        parts = self.parts(chunk, chunk.story.active(self._start.settings.span(chunk.index)[1]))
        same = (each for each in reversed(self._recent) if each.text == chunk.prompt_text)
        return next((each.warning for each in same if replace(each.parts, endings=(), weather="") == parts), None)

    def parts(self, of: Inputs | Chunk, events: Sequence[Event]) -> PromptParts:
        return PromptParts(of.prompt, of.description, tuple(events), of.perspective, self._start.template)

    def _find(self, parts: PromptParts) -> _Fitted | None:
        revision = parts.prompt.revision  # Prompts compare equal whatever their revisions.
        same = (each for each in self._recent if each.parts == parts and each.parts.prompt.revision == revision)
        return next(same, None)

    async def _fit(self, parts: PromptParts) -> tuple[str, str]:
        """The text and its warning. Composing runs in a thread, since the most events take tens of milliseconds."""
        prompt, description = parts.prompt, parts.description
        limit = (await self._load_model()).prompt_tokens
        if not limit:
            if not (description or parts.events or parts.endings):
                return whole_text(parts), ""
            composed = await asyncio.to_thread(compose, parts, MAX_PROMPT_CHARACTERS, lambda word: len(word) + 1)
            return composed.text, _warning(f"{MAX_PROMPT_CHARACTERS:,} characters", composed.losses)
        if prompt.revision and not description:
            whole = await asyncio.to_thread(whole_text, parts)
            if len(whole.split()) <= limit and not await self._encoder.excess_tokens(whole, limit):
                return whole, ""
        # The tokens of a text are not quite the sum of its words' tokens, so the result is counted as a whole.
        room = limit
        while True:
            composed = await self._compose(parts, room)
            excess = await self._encoder.excess_tokens(composed.text, limit)
            if not excess:
                return composed.text, _warning(f"{limit:,} tokens", composed.losses)
            if not prompt.revision or room <= limit // 2:
                unread = f"the model reads {limit:,} tokens, so the prompt's last {excess:,} are left out; shorten it"
                return composed.text, unread
            room = max(room - excess, limit // 2)

    async def _compose(self, parts: PromptParts, limit: int) -> Composition:
        known, unknown = self._tokens, set[str]()

        def cost(word: str) -> int:
            if word not in known:
                unknown.add(word)
            return known.get(word, 1)

        while True:
            composed = await asyncio.to_thread(compose, parts, limit, cost)
            if not unknown:
                return composed
            words = tuple(unknown)
            counts = await self._encoder.count_tokens(words)
            known = known | dict(zip(words, counts, strict=True))
            self._tokens = known if len(known) < MAX_WORDS_KEPT else {}
            unknown.clear()

    async def _load_model(self) -> ModelSpec:
        if not self._model:
            model, settings = self._encoder.choose().model, self._start.settings
            negative, limit = settings.negative_prompt, model.prompt_tokens
            if negative not in ("", *(variant.defaults.negative_prompt for variant in model.variants.values())):
                if not settings.guided:
                    self.negative_warning = "negative_prompt has no effect, because guidance is 1"
                elif limit and (excess := await self._encoder.excess_tokens(negative, limit)):
                    unread = f"negative_prompt's last {excess:,} are left out"
                    self.negative_warning = f"the model reads {limit:,} tokens, so {unread}"
            self._model = model
        return self._model


def _warning(limit: str, losses: Sequence[Loss]) -> str:
    if not losses:
        return ""
    lost: dict[str, list[str]] = {}
    for loss in losses:
        lost.setdefault(loss.part, []).append(loss.text)
    listed = " and ".join(
        f"{sum(map(len, texts)):,} characters of the {part} ({quoted(' '.join(texts))})" for part, texts in lost.items()
    )
    return f"the prompt was shortened to fit the model's {limit}; it leaves out {listed}"
