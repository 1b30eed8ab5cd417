"""What happens in a world, chunk by chunk. These types are stored. Times are seconds on the video's clock."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from worldloom.world.errors import InputError
from worldloom.world.prompt import WorldPrompt

# The backend has as many of these as all others together, so that a player can crowd out none of its events.
MAX_EVENTS, MAX_LASTING, MAX_TURNS = 64, 32, 64  # Turns are counted while they wait for the next chunk.
MAX_APPROACHES, MAX_WORDS_LENGTH = 8, 2000
MAX_SECONDS = 10**9
PASSING_SECONDS = 4.0
ECHO_SECONDS = 0.5  # A line is kept this long after its end, for a sound encoder that starts in mid-world.
FADE_SECONDS = 0.05  # of a line that is cut short
_INSTANT = 1e-6  # the API's times are rounded to this

Author = Literal["player", "backend", "model"]
EntryKind = Literal[
    "event", "event_ended", "line", "deed", "answer", "cut", "prompt", "description", "reference", "attribute"
]


@dataclass(frozen=True)
class Event:
    """Something that happens to a subject or to the scene. It is part of the prompt while it is active."""

    text: str
    subject: str = ""  # empty for the scene
    start: float = 0.0
    duration: float = PASSING_SECONDS
    lasting: bool = False
    id: str = ""
    author: Author = "player"

    @property
    def end(self) -> float:
        return math.inf if self.lasting else self.start + self.duration

    @property
    def sentence(self) -> str:
        return f"{self.subject} {self.text}".strip()


@dataclass(frozen=True)
class StoredEntry:
    """One thing that has happened or been said, as people read it. The fields are those of the API's StoryEntry."""

    kind: EntryKind
    author: Author
    text: str = ""
    subject: str = ""
    event_id: str = ""
    lasting: bool = False
    turn: int = 0
    answers: int = 0
    attribute: str = ""


@dataclass(frozen=True)
class StoryFact:
    """Something that has happened or been said, which characters can recall later."""

    text: str
    subject: str = ""  # who knows it; everyone if empty
    # "line" and "deed" are the player's. What a player says is not thereby true.
    source: Literal["world", "line", "deed", "character"] = "world"

    @property
    def gist(self) -> str:
        """The fact's text, without who said or did it."""
        return self.text.partition(' says: "')[2].removesuffix('"') or self.text.removeprefix("The player ")

    def is_known_to(self, name: str) -> bool:
        return self.subject.casefold() in ("", name.casefold())


@dataclass(frozen=True)
class Approach:
    """Something that the player has said or done to a character, and that waits for an answer."""

    subject: str
    text: str
    deed: bool = False
    number: int = 0  # of its turn
    sequence: int = 0  # of the player's input

    @property
    def fact(self) -> StoryFact:
        told = self.text if self.deed else f'says: "{self.text}"'
        return StoryFact(f"The player {told}", self.subject, "deed" if self.deed else "line")


@dataclass(frozen=True)
class Line:
    """A line that a character speaks, with the audio of its voice."""

    subject: str
    text: str
    duration: float
    voice: bytes = b""  # see media.opus.encode_voice
    start: float = 0.0

    @property
    def end(self) -> float:
        return self.start + self.duration


@dataclass(frozen=True)
class Turn:
    """One change to the story. It is stored when it is accepted, and takes effect with the next chunk that is begun."""

    number: int = 0  # from 1
    event: Event | None = None
    ended: str = ""  # the id of an event that this turn ends
    approach: Approach | None = None
    answered: int = 0  # the number of an approach that this turn answers
    line: Line | None = None
    facts: tuple[StoryFact, ...] = ()
    cut: bytes = b""  # the image that starts a new shot
    prompt: WorldPrompt | None = None  # the backend's, for a stepped world, whose prompt otherwise goes with its chunks
    author: Author = "player"
    attributes: tuple[tuple[str, str], ...] = ()  # that an answer has changed in the description, and their values

    @property
    def entries(self) -> tuple[StoredEntry, ...]:
        entry = partial(StoredEntry, author=self.author, turn=self.number, answers=self.answered)
        if approach := self.approach:  # A deed is also shown as an event, which is not told a second time.
            return (entry("deed" if approach.deed else "line", text=approach.text, subject=approach.subject),)
        told = []
        if self.answered:  # Its first fact is the approach.
            subject = self.facts[0].subject if self.facts else ""
            told.append(entry("answer", text=self.line.text if self.line else "", subject=subject))
            told += (entry("attribute", text=value, subject=subject, attribute=key) for key, value in self.attributes)
        if event := self.event:
            name = event_id(event.id, self.number)
            told.append(entry("event", text=event.text, subject=event.subject, event_id=name, lasting=event.lasting))
        if self.ended:
            told.append(entry("event_ended", event_id=self.ended))
        if self.cut:
            told.append(entry("cut"))
        return tuple(told)


@dataclass(frozen=True)
class Story:
    """The events, approaches and lines of a world, as they stand during one chunk."""

    turns: int = 0  # taken so far
    events: tuple[Event, ...] = ()  # active, or still to come
    approaches: tuple[Approach, ...] = ()  # not yet answered
    lines: tuple[Line, ...] = ()
    new_facts: tuple[StoryFact, ...] = ()  # Earlier ones are in earlier chunks.
    fact_count: int = 0
    new_entries: tuple[StoredEntry, ...] | None = None  # of the turns that this chunk took. Formats 1 and 2 have none

    @property
    def entries(self) -> tuple[StoredEntry, ...]:
        """What this chunk adds to the story. For formats 1 and 2 that is as much as its facts tell."""
        if self.new_entries is not None:
            return self.new_entries
        return tuple(filter(None, map(_entry_of, self.new_facts)))

    def after(self, turns: Sequence[Turn], start: float, end: float) -> "Story":
        """Return the story during the next chunk, from `start` to `end`. Turns that were already taken are skipped."""
        story = self._taking(turns, start)
        lasting = story._lasting(end)
        begun = (StoryFact(event.sentence) for event in lasting if event.start >= start - _INSTANT)
        facts = (*story.new_facts, *begun)
        crowded = _crowded_out(lasting)
        events = tuple(event for event in story.events if event not in crowded)
        entries = tuple(entry for turn in self.untaken(turns) for entry in turn.entries)
        count = self.fact_count + len(facts)
        return dataclasses.replace(story, events=events, new_facts=facts, fact_count=count, new_entries=entries)

    def crowded_out(self, turns: Sequence[Turn], start: float, end: float) -> list[Event]:
        """Return the lasting events that `after` ends because too many later ones have come."""
        return _crowded_out(self._taking(turns, start)._lasting(end))

    def untaken(self, turns: Sequence[Turn]) -> tuple[Turn, ...]:
        return tuple(turn for turn in turns if turn.number > self.turns)

    def active(self, chunk_end: float) -> tuple[Event, ...]:
        """Return the events that begin before the chunk ends, in the order in which they began."""
        begun = (event for event in self.events if event.start < chunk_end - _INSTANT)
        return tuple(sorted(begun, key=lambda event: event.start))

    def is_within_limits(self, spare: int) -> bool:
        """Say whether a story from a file is within the limits.

        It may have `spare` more of each thing than play allows.
        """
        timed: tuple[Event | Line, ...] = (*self.events, *self.lines)
        worded: tuple[Event | Line | Approach | StoredEntry, ...] = (
            *timed,
            *self.approaches,
            *(self.new_entries or ()),
        )
        return (
            len(self.events) <= 2 * MAX_EVENTS + spare
            and max(len(self.approaches), len(self.lines)) <= MAX_APPROACHES + spare
            and all(0 <= each.start <= MAX_SECONDS and 0 <= each.duration <= MAX_SECONDS for each in timed)
            and all(len(each.text) <= MAX_WORDS_LENGTH for each in worded)
            and all(len(fact.text) <= 2 * MAX_WORDS_LENGTH for fact in self.new_facts)
            and 0 <= min(self.turns, self.fact_count) <= max(self.turns, self.fact_count) < 2**53
        )

    def _lasting(self, chunk_end: float) -> list[Event]:
        return [event for event in self.active(chunk_end) if event.lasting]

    def _taking(self, turns: Sequence[Turn], start: float) -> "Story":
        story = dataclasses.replace(
            self,
            events=tuple(event for event in self.events if event.end > start + _INSTANT),
            lines=tuple(line for line in self.lines if line.end > start - ECHO_SECONDS),
            new_facts=(),
        )
        for turn in self.untaken(turns):
            story = story._with(turn, start)
        return story

    def _with(self, turn: Turn, now: float) -> "Story":
        gone = (turn.ended, turn.event.id if turn.event else "")
        events = [event for event in self.events if event.id not in gone]
        if event := turn.event:
            name, start = event_id(event.id, turn.number), max(event.start, now)
            events.append(dataclasses.replace(event, id=name, start=start, author=turn.author))
        approaches = [approach for approach in self.approaches if approach.number != turn.answered]
        if turn.approach:
            approaches.append(dataclasses.replace(turn.approach, number=turn.number))
        lines = self.lines
        if turn.line:
            cut_short = [_until(line, now + FADE_SECONDS) for line in lines if line.start < now]
            lines = (*cut_short[-2:], dataclasses.replace(turn.line, start=now))
        return Story(turn.number, tuple(events), tuple(approaches), lines, (*self.new_facts, *turn.facts))


def event_id(chosen: str, turn: int) -> str:
    return chosen or f"event-{turn}"


def _crowded_out(lasting: Sequence[Event]) -> list[Event]:
    sides = ([event for event in lasting if (event.author == "backend") is backend] for backend in (False, True))
    return [event for side in sides for event in side[:-MAX_LASTING]]


def _entry_of(fact: StoryFact) -> StoredEntry | None:
    if fact.source == "world":
        return StoredEntry("event", "player", fact.text, lasting=True)
    if fact.source != "character":
        return StoredEntry(fact.source, "player", fact.gist, fact.subject)
    spoken = fact.text.startswith(f'{fact.subject} says: "')
    return StoredEntry("answer", "model", fact.gist, fact.subject) if spoken else None


def _until(line: Line, end: float) -> Line:
    return dataclasses.replace(line, duration=min(line.duration, end - line.start))


def words(field: str, text: str) -> str:
    """Check the text of an event, a line or a deed, and return it on one line."""
    if len(text) > MAX_WORDS_LENGTH:
        raise InputError(f"{field} has {len(text):,} characters and the limit is {MAX_WORDS_LENGTH:,}; shorten it")
    if not text.strip():
        raise InputError(f"{field} is empty")
    return " ".join(text.split())
