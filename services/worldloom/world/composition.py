"""From a prompt, a description and the active events to the text that the model reads.

With a description, the scene and the character each have a fixed share of the limit, so that an ordinary event leaves
their text as it is. When everything does not fit, the events are kept and the scene is shortened.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from worldloom.world.action import Perspective
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.prompt import PromptTemplate, WorldPrompt, ended
from worldloom.world.story import Event

WordCost = Callable[[str], int]  # a word's tokens

SCENE_SHARE, CHARACTER_SHARE, EVENT_SHARE = 0.6, 0.15, 0.25
MOST_FOR_EVENTS = 0.9  # However long an event is, the scene keeps its opening words.
LEAST_SHARE = 1 / 20  # of the limit. Sentences are left out rather than all cut shorter than this.
# Scripts without spaces need places to cut too.
_WORD = re.compile(r"\s*\S{1,24}")


@dataclass(frozen=True)
class Loss:
    """Words that the model will not read."""

    part: str  # "scene", "character" or "event"
    text: str


@dataclass(frozen=True)
class Composition:
    """The text that the model reads, and the words that did not fit."""

    text: str
    losses: tuple[Loss, ...] = ()


@dataclass(frozen=True)
class _Section:
    """One part of the template, before it is fitted."""

    part: str
    lead: str
    sentences: Sequence[str]
    spare_first: Sequence[int] = ()  # the order in which whole sentences may be left out

    def fitted(self, room: float, limit: int, cost: WordCost) -> Composition:
        room, least = int(room) - _cost(self.lead, cost), int(LEAST_SHARE * limit)
        kept, lost = _fit(self.sentences, room, least, self.spare_first, cost)
        return Composition(f"{self.lead} {kept}".strip() if kept else "", tuple(Loss(self.part, text) for text in lost))


@dataclass(frozen=True)
class PromptParts:
    """All that one chunk's text is composed from."""

    prompt: WorldPrompt
    description: WorldDescription
    events: tuple[Event, ...]  # oldest first
    perspective: Perspective
    template: PromptTemplate
    endings: tuple[str, ...] = ()  # sentences about what has just ended
    weather: str = ""  # a sentence that has the scene's last word, over its references


def compose(parts: PromptParts, limit: int, cost: WordCost) -> Composition:
    prompt, description, plain = parts.prompt, parts.description, _within_shares(parts, limit, cost)
    if not prompt.revision or (not plain.losses and _cost(plain.text, cost) <= limit):
        return plain
    scene, character, happening = _sections(parts, prompt.in_parts(), bool(prompt.text))

    def fitted(section: _Section, room: float) -> tuple[Composition, int]:
        composition = section.fitted(room, limit, cost)
        return composition, _cost(composition.text, cost)

    place, place_cost = fitted(scene, SCENE_SHARE * limit if description else limit)
    person, person_cost = fitted(character, CHARACTER_SHARE * limit if description else limit)
    longest = max(_cost(sentence, cost) for sentence in happening.sentences)
    owed = min(EVENT_SHARE * limit + longest, MOST_FOR_EVENTS * limit)
    action, action_cost = fitted(happening, max(limit - place_cost - person_cost, owed))
    if place_cost + person_cost > (left := limit - action_cost):
        fair = left * CHARACTER_SHARE / (SCENE_SHARE + CHARACTER_SHARE)
        person, person_cost = fitted(character, min(person_cost, max(left - place_cost, fair)))
        place, _ = fitted(scene, min(place_cost, left - person_cost))
    return _joined(place, person, action)


def whole_text(parts: PromptParts) -> str:
    """The text of a world without a description, if nothing need be cut."""
    return _within_shares(parts, 1, lambda _: 0).text


def _within_shares(parts: PromptParts, limit: int, cost: WordCost) -> Composition:
    """No part takes room from another. Without a description the prompt stays whole, even if it is over the limit."""
    if not (parts.description or parts.events or parts.endings):
        return Composition(parts.prompt.render(parts.perspective, parts.template))
    scene, character, happening = _sections(parts, parts.prompt)
    if not parts.description:
        lasting = replace(parts.prompt, event="").render(parts.perspective, parts.template)
        return _joined(Composition(lasting), happening.fitted(limit - _cost(lasting, cost), limit, cost))
    shares = (scene, SCENE_SHARE), (character, CHARACTER_SHARE), (happening, EVENT_SHARE)
    return _joined(*(section.fitted(share * limit, limit, cost) for section, share in shares))


def _sections(parts: PromptParts, prompt: WorldPrompt, raw: bool = False) -> tuple[_Section, _Section, _Section]:
    """The scene loses its laws and then its subjects, from the last. The events lose the oldest, the backend's last."""
    description, events, template = parts.description, parts.events, parts.template
    place = [prompt.text, prompt.scene, description.environment]
    listed = [*(_portrait(subject) for subject in description.subjects if not subject.player), *description.laws]
    scene = [*place, *listed, description.camera, description.ambience, description.reference, parts.weather]
    spare_first = range(len(place) + len(listed) - 1, len(place) - 1, -1)
    players = [_portrait(subject) for subject in description.subjects if subject.player]
    # A character that is named in raw text is the user's choice, whatever the perspective.
    character = [prompt.character, *players] if parts.perspective == "tps" else [prompt.character] if raw else []
    happening = [prompt.event, *parts.endings, *(event.sentence for event in events)]
    worth = [0, *(2 for _ in parts.endings), *(int(event.author == "backend") for event in events)]
    by_worth = sorted(range(len(happening)), key=worth.__getitem__)
    return (
        _Section("scene", "" if prompt.text else template.scene, scene, spare_first),
        _Section("character", template.character, character),
        _Section("event", template.event, happening, by_worth[:-1]),
    )


def _joined(*parts: Composition) -> Composition:
    text = " ".join(part.text for part in parts if part.text)
    return Composition(text, tuple(loss for part in parts for loss in part.losses))


def _portrait(subject: Subject) -> str:
    attributes = (f"{key} {value}".strip() for key, value in sorted(subject.attributes.items()))
    parts = (subject.name, subject.reference, subject.appearance, *attributes)
    return ", ".join(part.strip().removesuffix(".") for part in parts if part.strip())


def _fit(
    sentences: Sequence[str], room: int, least: int, spare_first: Sequence[int], cost: WordCost
) -> tuple[str, list[str]]:
    """Cut the longest sentences to the same length, so that short ones stay whole. Also gives what each one lost."""
    split = {index: _words(text) for index, text in enumerate(sentences) if text.strip()}
    totals = {index: list(accumulate(cost(word.strip()) for word in words)) for index, words in split.items()}
    for index in spare_first:
        if len(totals) == 1 or _longest([total[-1] for total in totals.values()], room) >= min(least, room):
            break
        totals.pop(index, None)
    longest = _longest([total[-1] for total in totals.values()], room)
    counts = {index: bisect_right(totals.get(index, ()), longest) for index in split}
    kept = ("".join(words[: counts[index]]) for index, words in split.items())
    lost = ("".join(words[counts[index] :]).strip() for index, words in split.items())
    return " ".join(filter(None, kept)), list(filter(None, lost))


def _longest(lengths: Sequence[int], room: int) -> int:
    """The greatest length to which they can all be cut and fit."""
    left = room
    for done, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - done) > left:
            return left // (len(lengths) - done)
        left -= length
    return room


def _cost(text: str, cost: WordCost) -> int:
    return sum(cost(word.strip()) for word in _WORD.findall(text))


def _words(sentence: str) -> list[str]:
    return _WORD.findall(ended(" ".join(sentence.split())))
