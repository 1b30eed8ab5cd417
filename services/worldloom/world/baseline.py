"""What a world goes back to when an event ends or a reference is removed. These types are stored.

A video model goes on with what it sees, so taking words out of its prompt undoes nothing. Each chunk therefore records
the weather and the sounds that the world would have by its prompt and description alone, and the overlays that hide
them. When an overlay goes, the prompt says so for a while: see world.endings.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from worldloom.world.description import MAX_ITEMS, WorldDescription
from worldloom.world.prompt import WorldPrompt
from worldloom.world.story import MAX_EVENTS, Event

ENDING_SECONDS = 4.0
MAX_QUOTE = 60  # characters of an event that its ending repeats
MAX_ENDINGS = 3  # of each sort: those of a weather, and the others
MAX_OVERLAYS = 2 * MAX_EVENTS + MAX_ITEMS + 1

Weathers = Mapping[str, str]  # the weather that each text names, or ""


@dataclass(frozen=True)
class Overlay:
    """An active event or a reference, which would stay in the picture if its words were only dropped."""

    quote: str  # its opening words
    weather: str = ""
    reference: bool = False


@dataclass(frozen=True)
class Ending:
    """An overlay that has gone."""

    overlay: Overlay
    seconds: float = ENDING_SECONDS  # for which the prompt has yet to say so, from this chunk's start


@dataclass(frozen=True)
class Baseline:
    """A world without its events and references, as of the last prompt that was composed for it."""

    weather: str = ""  # the last that its own words named in this shot. With none, only the picture tells
    words: tuple[int, ...] = ()  # a checksum of each of its own texts, by which an edit is noticed
    outranks_references: bool = False  # its words have named a weather since a reference last did
    overlays: tuple[Overlay, ...] = ()
    endings: tuple[Ending, ...] = ()  # oldest first
    hidden_since: int | None = None  # the chunk from which overlays and their endings have set the weather
    sounds: tuple[float, ...] = ()  # the levels of the ambient sounds
    sounds_source: int = 0  # a checksum of the text from which they were read

    def aged(self, seconds: float) -> "Baseline":
        running = (replace(each, seconds=each.seconds - seconds) for each in self.endings if each.seconds > seconds)
        return replace(self, endings=tuple(running))

    def during(self, chunk: int, weather: str, words: Weathers, overlays: Sequence[Overlay]) -> "Baseline":
        """The baseline of a chunk with these overlays. `weather` is what its own `words` name when read together."""
        edited = any(named and checksum(text) not in self.words for text, named in words.items())
        pictured = any(each.reference and each not in self.overlays for each in overlays)
        endings = [each for each in (*self.endings, *map(Ending, self.overlays)) if each.overlay not in overlays]
        sorts = ([each for each in endings if bool(each.overlay.weather) is sort] for sort in (False, True))
        hidden = any(each.weather for each in (*overlays, *(ending.overlay for ending in endings)))
        return replace(
            self,
            weather=weather or self.weather,
            words=tuple(map(checksum, words)),
            outranks_references=edited or (self.outranks_references and not pictured),
            overlays=tuple(overlays),
            endings=tuple(each for sort in sorts for each in sort[-MAX_ENDINGS:]),
            hidden_since=(chunk if self.hidden_since is None else self.hidden_since) if hidden else None,
        )

    def at_cut(self, description: WorldDescription) -> "Baseline":
        """A new shot shows nothing of the last one, so there is nothing to undo."""
        kept = {_quote(text) for text in captions(description)}
        references = tuple(each for each in self.overlays if each.reference and each.quote in kept)
        return Baseline(words=self.words, outranks_references=self.outranks_references, overlays=references)

    def is_possible(self, shot: range) -> bool:
        """Say whether a baseline from a file could be that of the last of these chunks."""
        overlays = (*self.overlays, *(ending.overlay for ending in self.endings))
        texts = (self.weather, *(text for each in overlays for text in (each.quote, each.weather)))
        return (
            (self.hidden_since is None or self.hidden_since in shot)
            and len(self.overlays) <= MAX_OVERLAYS
            and len(self.endings) <= 2 * MAX_ENDINGS
            and all(0 < ending.seconds <= ENDING_SECONDS for ending in self.endings)
            and all(len(text) <= MAX_QUOTE for text in texts)
        )


def own_words(prompt: WorldPrompt, description: WorldDescription) -> tuple[str, ...]:
    """The texts in which a user says what the scene is like."""
    described = (description.environment, *description.laws, description.camera, description.ambience)
    return tuple(filter(None, (prompt.text, prompt.scene, prompt.event, *described)))


def captions(description: WorldDescription) -> tuple[str, ...]:
    """The references that are part of the scene. The player's is part of the character, and sets no weather."""
    subjects = (subject.reference for subject in description.subjects if not subject.player)
    return tuple(filter(None, (*subjects, description.reference)))


def without_captions(description: WorldDescription) -> WorldDescription:
    subjects = tuple(each if each.player else replace(each, reference="") for each in description.subjects)
    return replace(description, subjects=subjects, reference="")


def overlays_of(events: Sequence[Event], description: WorldDescription, weathers: Weathers) -> tuple[Overlay, ...]:
    """A subject's passing event, such as a nod, ends by itself, and is not worth the encoding of another prompt."""
    lingering = (each.sentence for each in events if each.lasting or not each.subject or weathers[each.sentence])
    pictured = (Overlay(_quote(text), weathers[text], True) for text in captions(description) if weathers[text])
    return tuple(dict.fromkeys((*pictured, *(Overlay(_quote(text), weathers[text]) for text in lingering))))


def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _quote(text: str) -> str:
    """It has no colon, with which it could open a part of the prompt's template."""
    words = " ".join(text.replace(":", " ").replace("：", " ").replace('"', "").split())
    if len(words) > MAX_QUOTE:
        words = words[: MAX_QUOTE + 1].rsplit(" ", 1)[0][:MAX_QUOTE]
    return words.rstrip(".,;!?。")
