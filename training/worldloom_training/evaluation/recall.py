"""Whether a balloon that is first seen after the start has the same colour when the camera comes back to it."""

import dataclasses
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from worldloom.evaluation.results import Bar, Figure, Plot, Result
from worldloom.families.pocket.world import COLOURS
from worldloom_training.episodes import Episodes
from worldloom_training.evaluation.examiner import Examiner, as_bytes, keyed, level_starts, nearest
from worldloom_training.player import by_coverage, ends_only, most_recent

BETWEEN_BALLOONS = 256  # a heading, in pixels, with no balloon in view
SMALL_BUDGET, WHOLE_BUDGET = 6, 24  # chunks, for an episode of 14
SHOWN_CHUNKS = 5  # until the camera has turned away
FIRST_LOOK = 10  # a latent frame
COLUMNS = [0, 5, FIRST_LOOK, 13, 16, -9, -6, -1]


def memory(examiner: Examiner, count: int) -> Result:
    """The model invents a balloon's colour, looks away for six chunks, and looks again.

    This is what a player sees, but no proof of memory: it may invent the same colour twice. `forgetting` is the proof.
    """
    trials = list(_trials(examiner, count, "none-3,right-5,none-3,left-5,none-24,right-5,none-3"))
    videos = [examiner.play(episode, 0)[::4] for episode, _ in trials]
    kept, chance = _agreement(videos, [candidates for _, candidates in trials])
    figures = [
        Figure("Balloon's colour kept, %", kept, Bar(80)),
        Figure("Balloon's colour, chance from mixing episodes, %", chance),
    ]
    return Result(figures, [as_bytes(video[COLUMNS]) for video in videos])


def forgetting(examiner: Examiner, count: int) -> Result:
    """The simulator shows a balloon of a random colour and turns away. The model rests for seven chunks and turns back.

    That is beyond the reach of the compressor. A server takes no frames and keeps only by coverage, so this runs its
    rollout code here. The sheet has a row for each way of keeping in turn.
    """
    # The first chunk is always kept, so it must not show the balloon.
    trials = list(_trials(examiner, count, "none-4,right-5,none-3,left-5,none-31,right-5,none-3"))
    ways = {
        "nothing forgotten": (WHOLE_BUDGET, by_coverage),
        "6 chunks by coverage": (SMALL_BUDGET, by_coverage),
        "6 most recent": (SMALL_BUDGET, most_recent),
        "tokens removed": (SMALL_BUDGET, ends_only),
    }
    videos = [
        [examiner.play_here(episode, seed, *way, SHOWN_CHUNKS)[::4] for seed, (episode, _) in enumerate(trials)]
        for way in ways.values()
    ]
    kept, chance = zip(*(_agreement(each, [views for _, views in trials]) for each in videos), strict=True)
    _, coverage, recent, _ = kept
    bars = (Bar(80), None, None, Bar(0, 45))
    figures = [
        *(Figure(f"Colour right, {name}, %", value, bar) for name, value, bar in zip(ways, kept, bars, strict=True)),
        Figure("Colour right by chance, %", sum(chance) / len(chance)),
        Figure("Coverage above most recent, points", coverage - recent, Bar(20)),
    ]
    sheet = [as_bytes(video[COLUMNS]) for same in zip(*videos, strict=True) for video in same]
    return Result(figures, sheet, [Plot("%", list(ways), {"same colour": kept, "chance": chance})])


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
