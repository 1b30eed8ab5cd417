"""Each measure compares a video with itself or with its start picture. Long ones play a share of the episodes."""

import random
from collections.abc import Callable, Sequence
from statistics import mean

import numpy as np

from worldloom.evaluation.explorer import Explorer
from worldloom.evaluation.pixels import colour_distance, cropped_like, edge_strength, psnr, sideways_shift
from worldloom.evaluation.results import Bar, Figure, Pixels, Plot, Result

SHEET_COLUMNS = 8
ROUND = ("w", "w", "right", "w", "d", "w+right", "w", "left")  # keys for a chunk each; repeated, they wander
MOST_STEERED_CHUNKS = 8  # Later, any two runs have drifted apart.
STEERING_BAR = Bar(0.9, 1.1)


def pan(explorer: Explorer, episodes: int, chunks: int) -> Result:
    """The start picture rests for four chunks. In two other worlds it turns left and right in the first."""
    held, followed, sheet = [], [], []
    for run in _runs(episodes, 2):
        still, left, right = (explorer.play(run, keys) for keys in (["none"] * 4, ["left"], ["right"]))
        picture = cropped_like(explorer.picture(run), still[0])
        held.append(psnr(still[-1], picture))
        followed += [sideways_shift(*left) > 0, sideways_shift(*right) < 0]
        sheet.append(np.stack([picture, *still[1:], left[-1], right[-1]]))
    steady = Figure("Start picture after four idle chunks, dB", float(np.mean(held)))
    panning = Figure("First chunk pans the right way, %", 100 * float(np.mean(followed)), Bar(90))
    return Result([steady, panning], sheet)


def out_and_back(explorer: Explorer, episodes: int, chunks: int) -> Result:
    """Walk forward for some chunks, and backward for as many. The last frame is compared with the first."""
    return _there_and_back(explorer, episodes, chunks, "Walk", "w", "s")


def turn_and_return(explorer: Explorer, episodes: int, chunks: int) -> Result:
    """Turn right for some chunks, and left for as many. The last frame is compared with the first."""
    return _there_and_back(explorer, episodes, chunks, "Turn", "right", "left")


def rest(explorer: Explorer, episodes: int, chunks: int) -> Result:
    """After a short walk the camera rests, and each chunk is compared with the frame in which it came to rest."""
    arrival = ["w", "right", "none"]
    videos = [explorer.play(run, arrival + ["none"] * chunks)[len(arrival) :] for run in _runs(episodes, 8)]
    held = _over_time(videos, psnr)
    edges = _over_time(videos, _edge_ratio)
    figures = [Figure(f"At rest for {chunk} chunks, dB", held[chunk - 1]) for chunk in _marks(chunks)]
    figures.append(Figure(f"At rest for {chunks} chunks, edge strength", edges[-1]))
    plot = Plot("dB", range(1, chunks + 1), {"against the first frame at rest": held})
    return Result(figures, [spread(video) for video in videos], [plot])


def drift(explorer: Explorer, episodes: int, chunks: int) -> Result:
    """A long wander. Sharpness and mean colour are compared with the first frame's, over the last tenth of it."""
    keys = [ROUND[chunk % len(ROUND)] for chunk in range(chunks)]
    videos = [explorer.play(run, keys) for run in _runs(episodes, 24)]
    edges, colours = _over_time(videos, _edge_ratio), _over_time(videos, colour_distance)
    late, across = max(1, chunks // 10), range(1, chunks + 1)
    sharpness = Figure(f"Wandering for {chunks} chunks, edge strength", float(np.mean(edges[-late:])))
    shift = Figure(f"Wandering for {chunks} chunks, colour shift of 255", float(np.mean(colours[-late:])))
    sheet = [spread(part) for video in videos for part in np.array_split(video, min(3, len(video)))]
    plots = Plot("of the first frame's", across, {"edge strength": edges}), Plot("of 255", across, {"colour": colours})
    return Result([sharpness, shift], sheet, plots)


def steering(explorer: Explorer, episodes: int, chunks: int) -> Result:
    """Keys change at random latent frames. The model knows them a chunk ahead, or is steered: it learns each when due.

    Steering is harmless if it changes the video no more than another seed does, and leaves it as sharp and as smooth.
    The sheet has each run's row with the keys known ahead, and below it the steered one.
    """
    scores: list[list[float]] = []
    sheet = []
    for run in _runs(episodes, 2):
        chance, keys = random.Random(run), ["none"]
        while len(keys) < 4 * min(chunks, MOST_STEERED_CHUNKS):
            keys += [chance.choice([*ROUND, "none", "s"])] * chance.randint(1, 5)
        ahead, steered = (explorer.steer(run, keys, as_if_live) for as_if_live in (False, True))
        reseeded = explorer.steer(run, keys, False, reseeded=True)
        likeness = [mean(map(psnr, video[1:], ahead[1:])) for video in (steered, reseeded)]
        edges = mean(map(_edge_ratio, steered, ahead))
        scores.append([*likeness, edges, _largest_changes(steered) / _largest_changes(ahead)])
        sheet += [spread(ahead), spread(steered)]
    like_steered, like_reseeded, edges, changes = np.mean(scores, 0).tolist()
    figures = [
        Figure("Steered against known ahead, dB", like_steered),
        Figure("Another seed against known ahead, dB", like_reseeded),
        Figure("Steered, edge strength of known ahead's", edges, STEERING_BAR),
        Figure("Steered, largest changes of known ahead's", changes, STEERING_BAR),
    ]
    return Result(figures, sheet)


MEASURES: dict[str, Callable[[Explorer, int, int], Result]] = {
    measure.__name__.replace("_", "-"): measure
    for measure in (pan, out_and_back, turn_and_return, rest, drift, steering)
}


def spread(video: Pixels) -> Pixels:
    return video[np.linspace(0, len(video) - 1, SHEET_COLUMNS).round().astype(int)]


def _there_and_back(explorer: Explorer, episodes: int, chunks: int, name: str, out: str, back: str) -> Result:
    lengths = [length for length in (1, 4, 16) if length == 1 or 2 * length <= chunks]
    returned, farthest, sheet = [], [], []
    for length in lengths:
        videos = [explorer.play(run, ["none"] + [out] * length + [back] * length)[1:] for run in _runs(episodes, 8)]
        scores = _over_time(videos, psnr)
        returned.append(scores[-1])
        farthest.append(scores[length - 1])
        sheet += [spread(video) for video in videos]
    figures = [
        Figure(f"{name} for {length} chunks{where}, dB", score)
        for length, *pair in zip(lengths, returned, farthest, strict=True)
        for where, score in zip((" and back", ", at the far end"), pair, strict=True)
    ]
    bars = Plot("dB", [f"{length} chunks" for length in lengths], {"back": returned, "at the far end": farthest})
    return Result(figures, sheet, [bars])


def _over_time(videos: Sequence[Pixels], compare: Callable[[Pixels, Pixels], float]) -> list[float]:
    """Compare each later frame with the first, and average over the videos."""
    return np.mean([[compare(frame, video[0]) for frame in video[1:]] for video in videos], axis=0).tolist()


def _edge_ratio(frame: Pixels, first: Pixels) -> float:
    return (edge_strength(frame) + 1e-3) / (edge_strength(first) + 1e-3)


def _largest_changes(video: Pixels) -> float:
    """The 90th percentile of the change from one picture to the next. A seam where two versions meet raises it."""
    return float(np.percentile(np.abs(np.diff(video.astype(np.float32), axis=0)).mean((1, 2, 3)), 90)) + 1e-3


def _runs(episodes: int, one_in: int) -> range:
    return range(max(1, episodes // one_in))


def _marks(chunks: int) -> list[int]:
    return sorted({1, min(24, chunks), chunks})
