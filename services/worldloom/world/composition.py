"""From a prompt, a description and the active events to the text that the model reads.

The scene, the character and the events each have a fixed share of the limit, so a change to one leaves the others be.
"""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate

from worldloom.world.action import Perspective
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.prompt import CHARACTER_LEAD, EVENT_LEAD, SCENE_LEAD, Prompt, ended
from worldloom.world.story import Event

Cost = Callable[[str], int]  # a word's tokens

SCENE_SHARE, CHARACTER_SHARE, EVENT_SHARE = 0.6, 0.15, 0.25
LEAST_SHARE = 1 / 20  # of the limit. Sentences are left out rather than all cut shorter than this.
# Scripts without spaces need places to cut too.
_WORD = re.compile(r"\s*\S{1,24}")


def compose(
    prompt: Prompt,
    description: WorldDescription,
    events: Sequence[Event],
    perspective: Perspective,
    limit: int,
    cost: Cost,
) -> str:
    """`events` are oldest first. Without a description, the prompt's own scene and character are never cut."""
    if not (description or events):
        return prompt.render(perspective)

    def section(lead: str, sentences: Sequence[str], room: float, spare_first: Sequence[int]) -> str:
        fitted = _fit(sentences, int(room) - _cost(lead, cost), int(LEAST_SHARE * limit), spare_first, cost)
        return f"{lead} {fitted}".strip() if fitted else ""

    if description:
        scene, spare_first = _scene(prompt, description)
        players = [_portrait(subject) for subject in description.subjects if subject.player]
        character = [prompt.character, *players] if perspective == "tps" else []
        lasting = [
            section("" if prompt.text else SCENE_LEAD, scene, SCENE_SHARE * limit, spare_first),
            section(CHARACTER_LEAD, character, CHARACTER_SHARE * limit, ()),
        ]
        room = EVENT_SHARE * limit
    else:
        lasting = [Prompt(prompt.text, prompt.scene, prompt.character).render(perspective)]
        room = limit - _cost(lasting[0], cost)
    happening = [prompt.event, *(event.sentence for event in events)]
    return " ".join(filter(None, [*lasting, section(EVENT_LEAD, happening, room, range(len(events)))]))


def _scene(prompt: Prompt, description: WorldDescription) -> tuple[list[str], range]:
    """Its sentences, and the order in which to leave them out: laws and then subjects, from the last."""
    place = [prompt.text or prompt.scene, description.environment]
    listed = [*(_portrait(subject) for subject in description.subjects if not subject.player), *description.laws]
    sentences = [*place, *listed, description.camera, description.ambience, description.reference]
    return sentences, range(len(place) + len(listed) - 1, len(place) - 1, -1)


def _portrait(subject: Subject) -> str:
    attributes = (f"{key} {value}".strip() for key, value in sorted(subject.attributes.items()))
    parts = (subject.name, subject.reference, subject.appearance, *attributes)
    return ", ".join(part.strip().removesuffix(".") for part in parts if part.strip())


def _fit(sentences: Sequence[str], room: int, least: int, spare_first: Sequence[int], cost: Cost) -> str:
    """Cut the longest sentences to the same length, so that short ones stay whole."""
    split = {
        index: _WORD.findall(ended(" ".join(text.split()))) for index, text in enumerate(sentences) if text.strip()
    }
    totals = {index: list(accumulate(cost(word.strip()) for word in words)) for index, words in split.items()}
    for index in spare_first:
        if len(totals) == 1 or _longest([total[-1] for total in totals.values()], room) >= min(least, room):
            break
        totals.pop(index, None)
    longest = _longest([total[-1] for total in totals.values()], room)
    kept = ("".join(split[index][: sum(cost <= longest for cost in total)]) for index, total in totals.items())
    return " ".join(filter(None, kept))


def _longest(lengths: Sequence[int], room: int) -> int:
    """The greatest length to which they can all be cut and fit."""
    left = room
    for done, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - done) > left:
            return left // (len(lengths) - done)
        left -= length
    return room


def _cost(text: str, cost: Cost) -> int:
    return sum(cost(word.strip()) for word in _WORD.findall(text))
