"""Keeps a world's baseline, and adds to each chunk's text the words that take the world back to it."""

from dataclasses import dataclass, replace

from worldloom.contract.messages import ReadWeather, WeatherNames
from worldloom.journal.types import Chunk, Inputs, Start
from worldloom.router.fleet.encoder import RemoteEncoder
from worldloom.router.session.composer import Composer
from worldloom.router.session.conditioning import ConditioningCache, Shot
from worldloom.world import endings
from worldloom.world.baseline import Baseline, captions, checksum, overlays_of, own_words, without_captions
from worldloom.world.composition import PromptParts
from worldloom.world.story import Story

READINGS_KEPT = 256  # more than one chunk can need


@dataclass(frozen=True)
class ChunkTexts:
    """One chunk's text in three versions, and the baseline that goes with them."""

    baseline: Baseline
    bare: str  # without events and references
    present: str  # with them, and with no word of what has ended. The sound model reads this
    whole: str  # for the video model


class Reverter:
    """Words each chunk from the baseline before it. It keeps what the encoder has read, so most chunks ask nothing."""

    def __init__(
        self, start: Start, composer: Composer, conditioning: ConditioningCache, encoder: RemoteEncoder
    ) -> None:
        self._start, self._composer, self._conditioning, self._encoder = start, composer, conditioning, encoder
        self._weathers: dict[str, str] = {}  # by text, the last used at the end

    async def baseline_of(self, chunk: Chunk | None) -> Baseline:
        """None stands for the world's start. A chunk that was stored without a baseline gets the likeliest one."""
        if chunk and chunk.baseline:
            return chunk.baseline
        start = self._start
        if not chunk:
            return Baseline(words=tuple(map(checksum, own_words(start.prompt, start.description))))
        parts = self._composer.parts(chunk, chunk.story.active(start.settings.span(chunk.index)[1]))
        found = await self._advanced(Baseline(), chunk.shot, parts, await self._bare(parts))
        return replace(found, outranks_references=False, sounds=chunk.ambience if found.hidden_since is None else ())

    async def texts(self, before: Baseline, inputs: Inputs, story: Story, shot: Shot, chunk: int) -> ChunkTexts:
        """The texts of a chunk, given the baseline as it starts."""
        parts = self._composer.parts(inputs, story.active(self._start.settings.span(chunk)[1]))
        bare = await self._bare(parts)
        baseline = await self._advanced(before, chunk, parts, bare)
        if baseline.outranks_references and baseline.weather and any(each.reference for each in baseline.overlays):
            scene = await self._composer.text(replace(parts, events=()))
            if await self._weather(scene) != baseline.weather:
                parts = replace(parts, weather=endings.holds(baseline.weather))
        present = await self._composer.text(parts)
        whole = await self._with_endings(parts, present, baseline, shot) if baseline.endings else present
        return ChunkTexts(baseline, bare, present, whole)

    async def _bare(self, parts: PromptParts) -> str:
        return await self._composer.text(replace(parts, description=without_captions(parts.description), events=()))

    async def _advanced(self, before: Baseline, chunk: int, parts: PromptParts, bare: str) -> Baseline:
        words, happening = own_words(parts.prompt, parts.description), (event.sentence for event in parts.events)
        weathers = await self._read(bare, *words, *captions(parts.description), *happening)
        overlays = overlays_of(parts.events, parts.description, weathers)
        return before.during(chunk, weathers[bare], {text: weathers[text] for text in words}, overlays)

    async def _with_endings(self, parts: PromptParts, present: str, baseline: Baseline, shot: Shot) -> str:
        """Say what has ended, unless that crowds out an active event or is read as another weather than is meant."""
        named = await self._weather(present)
        meant = named or baseline.weather
        if not meant and baseline.hidden_since is not None:
            meant = await self._conditioning.weather_before(shot, baseline.hidden_since)
        changes = any(ending.overlay.weather not in ("", meant) for ending in baseline.endings)
        covered = any(each.weather and not each.reference for each in baseline.overlays)
        returning = (endings.returns(meant),) if changes and not (covered and named) else ()
        sentences = (*endings.ended(baseline.endings, meant), *returning)
        text = await self._composer.text(replace(parts, endings=sentences))
        shown = (event.sentence for event in parts.events if event.sentence in present)
        fits = all(sentence in text for sentence in (*sentences, *shown))
        unknown = returning and not meant  # Only the model knows which weather comes back.
        if fits and (unknown or await self._weather(text) == (meant if returning else named)):
            return text
        return await self._composer.text(replace(parts, endings=returning))

    async def _weather(self, text: str) -> str:
        return (await self._read(text))[text]

    async def _read(self, *texts: str) -> dict[str, str]:
        found = {text: self._weathers[text] for text in texts if text in self._weathers}
        if unread := tuple(dict.fromkeys(text for text in texts if text not in found)):
            found |= zip(unread, (await self._encoder.ask(ReadWeather(unread), WeatherNames)).names, strict=True)
        others = [(text, weather) for text, weather in self._weathers.items() if text not in found]
        self._weathers = dict(others[-READINGS_KEPT:]) | found
        return found
