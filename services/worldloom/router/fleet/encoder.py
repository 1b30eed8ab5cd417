"""One world's calls to the encoders."""

import time

from worldloom.contract import messages as m
from worldloom.contract.worker import ReplyT
from worldloom.journal.types import Start
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.remote import URGENT, AdaptiveTimeout, RemoteStage


class RemoteEncoder:
    """Encoders hold nothing for a world, so each call goes to whichever has its weights and is least busy."""

    def __init__(self, fleet: Fleet, start: Start) -> None:
        self.timeout = AdaptiveTimeout(fleet, start)
        self._fleet, self._start = fleet, start
        self._rebuilt_tokenizer = not start.prompt.revision  # see world.prompt.CURRENT_REVISION

    def choose(self) -> RemoteStage:
        return RemoteStage(self._fleet.any_serving("encoder", self._start), self.timeout)

    async def ask(self, request: m.Request, expected: type[ReplyT]) -> ReplyT:
        return await self.choose().ask(request, expected, time.monotonic() + URGENT)

    async def encode(self, text: str) -> m.Tensor:
        return (await self.ask(m.EncodeText(text, self._rebuilt_tokenizer), m.Text)).embedding

    async def count_tokens(self, texts: tuple[str, ...]) -> tuple[int, ...]:
        return (await self.ask(m.CountTokens(texts, self._rebuilt_tokenizer), m.TokenCounts)).counts

    async def excess_tokens(self, text: str, limit: int) -> int:
        """By how many tokens a text is over the limit, or 0."""
        if text.isascii() and len(text) < limit:  # No ASCII character is more than one token, and a start may add one.
            return 0
        (count,) = await self.count_tokens((text,))
        return max(0, count - limit)
