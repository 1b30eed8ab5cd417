"""All of a chunk but its actions: the story, the prompt, the ambient sound and the shot. It is prepared early."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from worldloom.contract.errors import StageError
from worldloom.contract.messages import Ambience, Conditioning, ReadAmbience, Tensor
from worldloom.journal.errors import JournalError
from worldloom.journal.types import Chunk, Inputs, Start
from worldloom.router.fleet.encoder import RemoteEncoder
from worldloom.router.session.composer import Composer
from worldloom.router.session.conditioning import ConditioningCache, Shot
from worldloom.router.session.reverter import Reverter
from worldloom.router.waiting import cancel
from worldloom.world.baseline import Baseline, checksum
from worldloom.world.settings import Settings
from worldloom.world.story import Story

LIVE_TIMEOUT = 0.05  # seconds that a real-time chunk waits for a prompt that only its story has changed
REWORDING_TIMEOUT = 0.01  # seconds that a revision waits for a new prompt, which is within the pacer's margin
AMBIENCES_KEPT = 8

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
    baseline: Baseline | None = None


def next_story(last: Chunk | None, inputs: Inputs, settings: Settings) -> Story:
    return (last.story if last else Story()).after(inputs.turns, *settings.span(last.index + 1 if last else 0))


class Planner:
    """Turns a world's last chunk and its inputs into a Plan. It owns the task that does so ahead of time."""

    def __init__(self, start: Start, conditioning: ConditioningCache, encoder: RemoteEncoder) -> None:
        self.composer = Composer(start, encoder)
        self._start, self._conditioning, self._encoder = start, conditioning, encoder
        self._reverter = Reverter(start, self.composer, conditioning, encoder)
        self._ambience: dict[tuple[str, Levels], Levels] = {}
        self._upcoming: tuple[Chunk | None, Inputs] | None = None
        self._prefetching: asyncio.Task[None] | None = None

    async def plan(self, last: Chunk | None, inputs: Inputs, live: bool = False) -> Plan:
        conditioning, settings, index = self._conditioning, self._start.settings, last.index + 1 if last else 0
        story = next_story(last, inputs, settings)
        cuts = [turn.cut for turn in (last.story if last else Story()).untaken(inputs.turns) if turn.cut]
        shot = Shot(index, cuts[-1]) if cuts else await conditioning.shot_of(last)
        encoding = self._encode(last, inputs, story, shot)
        if live and last and not cuts and (inputs.prompt, inputs.perspective) == (last.prompt, last.perspective):
            try:
                async with asyncio.timeout(LIVE_TIMEOUT if inputs.description or story.turns else None):
                    encoded = await encoding
            except (TimeoutError, StageError):  # The last prompt serves for one more chunk.
                encoded = last.prompt_text, await conditioning.text(last.prompt_text), last.ambience, last.baseline
        else:
            encoded = await encoding
        return Plan(story, shot, cuts[-1] if cuts else b"", await conditioning.image(shot, index), *encoded)

    async def reworded(self, plan: Plan, chunk: int, inputs: Inputs) -> Plan | None:
        """A chunk's plan with another prompt or perspective, or None if that has not been encoded yet."""
        if not plan.baseline:
            return None
        try:
            async with asyncio.timeout(REWORDING_TIMEOUT):
                texts = await self._reverter.texts(plan.baseline, inputs, plan.story, plan.shot, chunk)
                embedding = await self._conditioning.text(texts.whole)
                return replace(plan, text=texts.whole, embedding=embedding, baseline=texts.baseline)
        except (TimeoutError, StageError, JournalError):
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

    async def _encode(
        self, last: Chunk | None, inputs: Inputs, story: Story, shot: Shot
    ) -> tuple[str, Tensor, Levels, Baseline | None]:
        before, index = await self._reverter.baseline_of(last), last.index + 1 if last else 0
        before = (
            before.at_cut(inputs.description)
            if index == shot.first
            else before.aged(self._start.settings.chunk_seconds)
        )
        texts = await self._reverter.texts(before, inputs, story, shot, index)
        baseline, embedding = texts.baseline, await self._conditioning.text(texts.whole)
        if not self._start.sound:
            return texts.whole, embedding, (), baseline
        # Events and references sound over the baseline, never over the last chunk, so nothing of them stays.
        if (source := checksum(texts.bare)) != baseline.sounds_source:
            baseline = replace(baseline, sounds=await self._levels(texts.bare, baseline.sounds), sounds_source=source)
        levels = baseline.sounds if texts.present == texts.bare else await self._levels(texts.present, baseline.sounds)
        return texts.whole, embedding, levels, baseline

    async def _levels(self, text: str, before: Levels) -> Levels:
        if (levels := self._ambience.get((text, before))) is None:
            levels = (await self._encoder.ask(ReadAmbience(text, before), Ambience)).levels
            self._ambience = dict(list(self._ambience.items())[-AMBIENCES_KEPT:]) | {(text, before): levels}
        return levels
