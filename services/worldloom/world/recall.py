"""Shortlists a world's facts by the words that they share with a query. The encoder then ranks them by meaning."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from worldloom.world.story import StoryFact

MOST_FACTS = 96
_STEM = 4  # letters, so that "gifts" finds "gift"
_QUESTION = re.compile(
    r"(?i)[?？]$|^(tell|remind) me\b|^(wh(at|o|om|ose|ich|en|ere|y)|how|do you|did (i|you)|am i)\b[^.?!]*$"
    r"|\b(wh(at|o|ich|ere)|how)\b[^.?!,]{0,40}\b(i|my)\b[^.?!,]{0,40}$"
)


def is_question(text: str) -> bool:
    """People often type a question without its mark."""
    return bool(_QUESTION.search(text))


def shortlist(facts: Sequence[StoryFact], query: str) -> tuple[StoryFact, ...]:
    """Return up to MOST_FACTS facts, the likeliest first. Among equal scores the newer fact wins."""
    latest, asked = {fact: index for index, fact in enumerate(facts)}, _stems(query)
    shared = {fact: _stems(fact.text) & asked for fact in latest}
    counts = Counter(stem for stems in shared.values() for stem in stems)

    def score(fact: StoryFact) -> tuple[float, int]:
        return sum(math.log((1 + len(latest)) / counts[stem]) for stem in sorted(shared[fact])), latest[fact]

    ranked = sorted(shared, key=score, reverse=True)
    # Introductions come early, and deeds are rare. Both often share no word with the later question.
    earliest = [fact for fact in latest if fact.source != "character"][: MOST_FACTS // 4]
    deeds = [fact for fact in ranked if fact.source == "deed"][: MOST_FACTS // 4]
    return tuple(dict.fromkeys([*ranked[: MOST_FACTS // 2], *earliest, *deeds, *ranked]))[:MOST_FACTS]


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in re.findall(r"\w+", text.casefold())}
