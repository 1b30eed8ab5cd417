"""Whether a balloon, whose colour the model invents when it first turns to it, has that colour when it looks again."""

import dataclasses
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from worldloom.evaluation.results import Figure, Plot, Result
from worldloom.model.pocket.world import COLOURS
from worldloom.training.episodes import Episodes
from worldloom.training.evaluation.examiner import Examiner, as_bytes, keyed, level_starts, nearest
from worldloom.training.player import by_coverage, ends_only, most_recent

BETWEEN_BALLOONS = 256  # a heading, in pixels, with no balloon in view
SMALL_BUDGET = 6  # chunks, which is half an episode
FIRST_LOOK = 10  # a latent frame
SHOWN = [0, 5, FIRST_LOOK, 13, 16, 39, 42, 47]


def memory(examiner: Examiner, count: int) -> Result:
    """The model invents a balloon's colour, looks away for six chunks, and looks again."""
    trials = list(_trials(examiner, count, "none-3,right-5,none-3,left-5,none-24,right-5,none-3"))
    videos = [examiner.play(episode, 0)[::4] for episode, _ in trials]
    kept, chance = _agreement(videos, [candidates for _, candidates in trials])
    figures = [
        Figure("Balloon's colour kept, %", kept, 80),
        Figure("Balloon's colour, chance from mixing episodes, %", chance),
    ]
    return Result(figures, [as_bytes(video[SHOWN]) for video in videos])


def forgetting(examiner: Examiner, count: int) -> Result:
    """The balloon again, with a budget of six chunks kept in two ways, and with its memory tokens removed.

    A server keeps only by coverage, so this runs its rollout code here. The sheet has a row for each way in turn.
    """
    # The first chunk is always kept, so it must not show the balloon.
    trials = list(_trials(examiner, count, "none-4,right-5,none-3,left-5,none-23,right-5,none-3"))
    ways = {"kept by coverage": by_coverage, "most recent kept": most_recent, "tokens removed": ends_only}
    videos = {
        name: [examiner.play_here(episode, seed, SMALL_BUDGET, way)[::4] for seed, (episode, _) in enumerate(trials)]
        for name, way in ways.items()
    }
    kept, chance = zip(*(_agreement(each, [views for _, views in trials]) for each in videos.values()), strict=True)
    return Result(
        [
            *(Figure(f"Balloon's colour, {name}, %", value) for name, value in zip(ways, kept, strict=True)),
            Figure("Balloon's colour, chance, %", sum(chance) / len(chance)),
            Figure("Coverage above most recent, points", kept[0] - kept[1], 1),
        ],
        [as_bytes(video[SHOWN]) for same in zip(*videos.values(), strict=True) for video in same],
        [Plot("%", list(ways), {"same colour": kept, "chance": chance})],
    )


def _trials(examiner: Examiner, count: int, keys: str) -> Iterator[tuple[Episodes, Tensor]]:
    """Episodes, each with its last view in every colour."""
    while count:
        episode = keyed(dataclasses.replace(level_starts(1), heading=torch.tensor([float(BETWEEN_BALLOONS)])), keys)
        views, colours = episode.scenes[0, [-1] * len(COLOURS)], torch.arange(len(COLOURS))[:, None].expand(-1, 3)
        candidates = examiner.renderer(dataclasses.replace(views, balloons=colours))
        if (candidates[0] != candidates[1]).any(0).sum() >= 100:  # No landmark hides it.
            count -= 1
            yield episode, candidates


def _agreement(videos: Sequence[Tensor], candidates: Sequence[Tensor]) -> tuple[float, float]:
    """How often the two looks agree in per cent: within an episode, and between any two."""
    pairs = zip(videos, candidates, strict=True)
    first, second = torch.tensor([[nearest(video[at], views) for at in (FIRST_LOOK, -1)] for video, views in pairs]).T
    same = (first[:, None] == second).float()
    return 100 * same.diagonal().mean().item(), 100 * same.mean().item()
