"""All of a chunk but its actions: the story, the prompt, the ambient sound and the shot. It is prepared early."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from worldloom.contract.errors import StageError
from worldloom.contract.messages import Ambience, Conditioning, ReadAmbience, Tensor
from worldloom.journal.errors import JournalError
from worldloom.journal.types import Chunk, Inputs, Start
from worldloom.router.fleet.encoder import RemoteEncoder
from worldloom.router.session.composer import Composer
from worldloom.router.session.conditioning import ConditioningCache, Shot
from worldloom.router.waiting import cancel
from worldloom.world.settings import Settings
from worldloom.world.story import Event, Story

LIVE_TIMEOUT = 0.05  # seconds that a real-time chunk waits for a prompt that only its story has changed
REWORDING_TIMEOUT = 0.01  # seconds that a revision waits for a new prompt, which is within the pacer's margin

Levels = tuple[float, ...]  # of the ambient sounds


@dataclass(frozen=True)
class Plan:
    """What the next chunk is made from, already encoded."""

    story: Story
    shot: Shot
    cut: bytes  # the shot's image, if it starts here
    image: Conditioning
    text: str
    embedding: Tensor
    ambience: Levels


def next_story(last: Chunk | None, inputs: Inputs, settings: Settings) -> Story:
    return (last.story if last else Story()).after(inputs.turns, *settings.span(last.index + 1 if last else 0))


class Planner:
    """Turns a world's last chunk and its inputs into a Plan. It owns the task that does so ahead of time."""

    def __init__(self, start: Start, conditioning: ConditioningCache, encoder: RemoteEncoder) -> None:
        self.composer = Composer(start, encoder)
        self._start, self._conditioning, self._encoder = start, conditioning, encoder
        self._ambience: dict[tuple[str, Levels], Levels] = {}
        self._upcoming: tuple[Chunk | None, Inputs] | None = None
        self._prefetching: asyncio.Task[None] | None = None

    async def plan(self, last: Chunk | None, inputs: Inputs, live: bool = False) -> Plan:
        conditioning, settings, index = self._conditioning, self._start.settings, last.index + 1 if last else 0
        story = next_story(last, inputs, settings)
        cuts = [turn.cut for turn in (last.story if last else Story()).untaken(inputs.turns) if turn.cut]
        encoding = self._encode(None if cuts else last, inputs, story.active(settings.span(index)[1]))
        if live and last and not cuts and (inputs.prompt, inputs.perspective) == (last.prompt, last.perspective):
            try:
                async with asyncio.timeout(LIVE_TIMEOUT if inputs.description or story.turns else None):
                    encoded = await encoding
            except (TimeoutError, StageError):  # The last prompt serves for one more chunk.
                encoded = last.prompt_text, await conditioning.text(last.prompt_text), last.ambience
        else:
            encoded = await encoding
        shot = Shot(index, cuts[-1]) if cuts else await conditioning.shot_of(last)
        return Plan(story, shot, cuts[-1] if cuts else b"", await conditioning.image(shot, index), *encoded)

    async def reworded(self, plan: Plan, chunk: int, inputs: Inputs) -> Plan | None:
        """A chunk's plan with another prompt or perspective, or None if that has not been encoded yet."""
        try:
            async with asyncio.timeout(REWORDING_TIMEOUT):
                text = await self.composer.text(inputs, plan.story.active(self._start.settings.span(chunk)[1]))
                return replace(plan, text=text, embedding=await self._conditioning.text(text))
        except (TimeoutError, StageError):
            return None

    def prefetch(self, last: Chunk | None, inputs: Inputs) -> None:
        """Plan in the background. Of a burst, only the first and the last reach the encoder."""
        self._upcoming = last, inputs
        if not self._prefetching or self._prefetching.done():
            self._prefetching = asyncio.create_task(self._prefetch())

    async def close(self) -> None:
        await cancel(self._prefetching)

    async def _prefetch(self) -> None:
        while upcoming := self._upcoming:
            self._upcoming = None
            with suppress(StageError, JournalError):  # The chunk itself will meet it.
                await self.plan(*upcoming)

    async def _encode(self, last: Chunk | None, inputs: Inputs, events: Sequence[Event]) -> tuple[str, Tensor, Levels]:
        text = await self.composer.text(inputs, events)
        return text, await self._conditioning.text(text), await self._ambience_of(text, last)

    async def _ambience_of(self, text: str, last: Chunk | None) -> Levels:
        before = last.ambience if last else ()
        if not self._start.sound or (before and last and text == last.prompt_text and not last.reworded):
            return before
        if (levels := self._ambience.get((text, before))) is None:
            levels = (await self._encoder.ask(ReadAmbience(text, before), Ambience)).levels
            self._ambience = dict(list(self._ambience.items())[-3:]) | {(text, before): levels}
        return levels
