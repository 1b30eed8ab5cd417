"""The measures that need pocket's simulator, each on its own held-out episodes."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch

from worldloom.client import Client
from worldloom.evaluation.results import Pixels, Result
from worldloom.families.pocket.family import PocketFamily
from worldloom_training.episodes import random_starts
from worldloom_training.evaluation import measures, recall
from worldloom_training.evaluation.examiner import Examiner, as_bytes
from worldloom_training.pictures import random_pictures
from worldloom_training.renderer import Renderer

HELD_OUT_SEED = 2**31 + 1  # `worldloom train` uses only lower ones
# A measure's place here chooses its episodes, so new ones go last.
MEASURES: dict[str, Callable[[Examiner, int], Result]] = {
    "tracking": measures.tracking,
    "controls": measures.controls,
    "events": measures.events,
    "full-turn": measures.full_turn,
    "memory": recall.memory,
    "pictures": measures.pictures,
    "endurance": measures.endurance,
    "wordings": measures.wordings,
    "forgetting": recall.forgetting,
    "horizon": measures.horizon,
    "steered-tracking": measures.steered_tracking,
}


class Suite:
    """Runs those measures against one server. It owns the renderer, and seeds each measure's episodes."""

    measures = MEASURES

    def __init__(self, client: Client, settings: Mapping[str, Any], episodes: int, family: PocketFamily | None) -> None:
        """`family` has the served weights, if they are on this machine."""
        self._client, self._settings, self._episodes, self._family = client, settings, episodes, family
        torch.manual_seed(HELD_OUT_SEED)
        self._renderer = Renderer(random_pictures(episodes, torch.device("cpu")))

    def run(self, name: str) -> Result:
        torch.manual_seed(HELD_OUT_SEED + 1 + list(MEASURES).index(name))
        return MEASURES[name](Examiner(self._client, self._renderer, self._settings, self._family), self._episodes)

    def start_pictures(self) -> list[Pixels]:
        """Return views by day in the first person, for the measures that need no simulator."""
        torch.manual_seed(HELD_OUT_SEED)
        starts = random_starts(self._episodes)
        plain = torch.zeros_like(starts.weather)
        return list(as_bytes(self._renderer(dataclasses.replace(starts, weather=plain, third_person=plain))))
