"""All of a chunk but its actions: the story, the prompt, the ambient sound and the shot. It is got ready early."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from worldloom.contract.errors import StageError
from worldloom.contract.messages import Ambience, ReadAmbience, Tensor
from worldloom.journal.errors import JournalError
from worldloom.journal.types import Chunk, Inputs
from worldloom.router.fleet.calls import URGENT
from worldloom.router.fleet.conditioning import ConditioningCache
from worldloom.router.fleet.shot import Shot
from worldloom.router.session.composer import Composer
from worldloom.router.waiting import cancel
from worldloom.world.settings import Settings
from worldloom.world.story import Event, Story

LIVE_PATIENCE = 0.05  # seconds that a real-time chunk waits for a prompt that only its story has changed


@dataclass(frozen=True)
class Wording:
    text: str
    embedding: Tensor
    ambience: tuple[float, ...]


@dataclass(frozen=True)
class Plan:
    story: Story
    wording: Wording
    shot: Shot
    cut: bytes  # the shot's image, if it starts here
    y: tuple[Tensor, ...]


def next_story(last: Chunk | None, inputs: Inputs, settings: Settings) -> Story:
    return (last.story if last else Story()).after(inputs.turns, *settings.span(last.index + 1 if last else 0))


class Planner:
    def __init__(self, material: ConditioningCache) -> None:
        self._material = material
        self.composer = Composer(material)
        self._ambience: dict[tuple[str, tuple[float, ...]], tuple[float, ...]] = {}
        self._upcoming: tuple[Chunk | None, Inputs] | None = None
        self._foreseeing: asyncio.Task[None] | None = None

    async def plan(self, last: Chunk | None, inputs: Inputs, live: bool = False) -> Plan:
        material, index = self._material, last.index + 1 if last else 0
        story = next_story(last, inputs, material.settings)
        cuts = [turn.cut for turn in (last.story if last else Story()).untaken(inputs.turns) if turn.cut]
        wording = self._wording(None if cuts else last, inputs, story.active(material.settings.span(index)[1]))
        if live and last and not cuts and (inputs.prompt, inputs.perspective) == (last.prompt, last.perspective):
            try:
                async with asyncio.timeout(LIVE_PATIENCE if inputs.description or story.turns else None):
                    worded = await wording
            except (TimeoutError, StageError):  # The last prompt serves for one more chunk.
                worded = Wording(last.prompt_text, await material.text(last.prompt_text), last.ambience)
        else:
            worded = await wording
        shot = material.new_shot(index, cuts[-1]) if cuts else await material.shot_of(last)
        return Plan(story, worded, shot, cuts[-1] if cuts else b"", await shot.y(index))

    def prefetch(self, last: Chunk | None, inputs: Inputs) -> None:
        """Plan in the background. Of a burst, only the first and the last reach the encoder."""
        self._upcoming = last, inputs
        if not self._foreseeing or self._foreseeing.done():
            self._foreseeing = asyncio.create_task(self._foresee())

    async def close(self) -> None:
        await cancel(self._foreseeing)

    async def _foresee(self) -> None:
        while upcoming := self._upcoming:
            self._upcoming = None
            with suppress(StageError, JournalError):  # The chunk itself will meet it.
                await self.plan(*upcoming)

    async def _wording(self, last: Chunk | None, inputs: Inputs, events: Sequence[Event]) -> Wording:
        text = await self.composer.text(inputs, events)
        return Wording(text, await self._material.text(text), await self._ambience_of(text, last))

    async def _ambience_of(self, text: str, last: Chunk | None) -> tuple[float, ...]:
        before = last.ambience if last else ()
        if not self._material.start.sound or (before and last and text == last.prompt_text):
            return before
        if (levels := self._ambience.get((text, before))) is None:
            encoder = self._material.encoder()
            levels = (await encoder.ask(ReadAmbience(text, before), Ambience, time.monotonic() + URGENT)).levels
            self._ambience = dict(list(self._ambience.items())[-3:]) | {(text, before): levels}
        return levels
