"""Up to format 2 a world had no title, and the player kept one in a label, which usage records copied."""

import dataclasses

from worldloom.journal.types import Start

TITLE, VISITOR = "title", "player-visitor"
CHARACTERS = 80  # of the user's words that the player took


def move_title(start: Start, labels: dict[str, str]) -> tuple[Start, dict[str, str]]:
    """Move an old world's title from its labels into its start.

    A backend's own label of that name stays. The player's label is recognised by the visitor label beside it, or by
    being the only label of a real-time world and starting with the world's own text.
    """
    title, words = labels.get(TITLE), start.description.environment or start.prompt.text or start.prompt.scene
    by_owner = labels.keys() == {TITLE} and start.mode == "real_time"
    if title is None or not (VISITOR in labels or by_owner):
        return start, labels
    if VISITOR in labels or (words and title.startswith(words[:CHARACTERS])):
        labels = {name: value for name, value in labels.items() if name != TITLE}
    return dataclasses.replace(start, title=title), labels
