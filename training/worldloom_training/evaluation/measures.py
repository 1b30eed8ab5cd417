"""Each measure draws its own episodes from torch's global generator, and compares the video with the simulator's."""

import dataclasses
from collections.abc import Sequence
from statistics import mean

import torch
from torch import Tensor

from worldloom.evaluation.measures import spread
from worldloom.evaluation.results import Bar, Figure, Plot, Result
from worldloom.families.pocket.world import CHUNK_LENGTH, PANORAMA_WIDTH, WEATHERS, YAW_PIXELS
from worldloom_training.episodes import Episodes, random_episodes, random_starts
from worldloom_training.evaluation.examiner import Examiner, as_bytes, chunk_of, keyed, level_starts, nearest, steady
from worldloom_training.renderer import HORIZON_ROW
from worldloom_training.simulator import Scene
from worldloom_training.wordings import read_wordings

BASIC_KEYS, FURTHER_KEYS = ("left", "right", "up", "down", "w"), ("s", "a", "d", "space")
FULL_COUNT = 24  # episodes, from which on every wording is tried
EDGE_BAR = Bar(0.85, 1.25)
UNLIKE = 0.1  # Pixels of the sky that differ by more count alike, whatever hides them.


def tracking(examiner: Examiner, count: int) -> Result:
    """Random play for 24 chunks. The sheet has the simulator's row above each of the model's."""
    start = random_starts(count)
    episodes, others = _random_play(start, 24), _random_play(start, 4)
    scores: dict[str, list[float]] = {}
    edges, true_edges, curves, sheet = [], [], [], []
    for index in range(count):
        video, wrong, scenes = examiner.play(episodes, index), examiner.play(others, index), episodes.scenes[index]
        for chunk in (1, 4, 24):
            truth = examiner.truth(scenes, chunk)
            rivals = {"": chunk_of(video, chunk), ", frozen first frame": examiner.renderer(scenes[:1])}
            for name, frames in (rivals | ({", wrong actions": chunk_of(wrong, chunk)} if chunk < 24 else {})).items():
                # An idle episode equals its first frame, and no picture is better than its 8 bits.
                scores.setdefault(f"Chunk {chunk}{name}, dB", []).append(min(psnr(frames, truth), 48))
        edges.append(edge_strength(chunk_of(video, 24)))
        true_edges.append(edge_strength(truth))
        ends = examiner.renderer(scenes[CHUNK_LENGTH - 1 :: CHUNK_LENGTH])
        rival_ends = video[::4][CHUNK_LENGTH - 1 :: CHUNK_LENGTH], rivals[", frozen first frame"].expand_as(ends)
        curves.append([[min(psnr(*pair), 48) for pair in zip(each, ends, strict=True)] for each in rival_ends])
        shown = [0, 3, 7, 15, 31, 47, 71, 95]
        sheet += [examiner.renderer(scenes[shown]), video[::4][shown]]
    means = {name: mean(values) for name, values in scores.items()}
    above_wrong = means["Chunk 1, dB"] - means["Chunk 1, wrong actions, dB"]
    bars = {"Chunk 1, dB": Bar(27), "Chunk 4, dB": Bar(22)}
    figures = [
        *(Figure(name, value, bars.get(name)) for name, value in means.items()),
        Figure("Chunk 1 above wrong actions, dB", above_wrong, Bar(8)),
        Figure("Edge strength at chunk 24, of the simulator's", mean(edges) / mean(true_edges), EDGE_BAR),
    ]
    series = dict(zip(("model", "frozen first frame"), torch.tensor(curves).mean(0).tolist(), strict=True))
    return Result(figures, list(map(as_bytes, sheet)), [Plot("dB", range(1, 25), series)])


def steered_tracking(examiner: Examiner, count: int) -> Result:
    """Random play for 6 chunks, with the actions known a chunk ahead, and steered: each is learnt when it is due.

    The sheet has three rows for each episode: the simulator's, the one known ahead, and the steered one.
    """
    chunks = range(1, 7)
    episodes, curves, sheet = _random_play(random_starts(count), len(chunks)), [], []
    for index in range(count):
        videos = [examiner.play(episodes, index, seed=index, as_if_live=live) for live in (False, True)]
        truths = {chunk: examiner.truth(episodes.scenes[index], chunk) for chunk in chunks}
        curves.append([[min(psnr(chunk_of(video, chunk), truths[chunk]), 48) for chunk in chunks] for video in videos])
        sheet += [examiner.renderer(episodes.scenes[index, 2::3]), *(video[::4][2::3] for video in videos)]
    series = dict(zip(("known ahead", "steered"), torch.tensor(curves).mean(0).tolist(), strict=True))
    figures = [Figure(f"Chunk {at}, {name}, dB", row[at - 1]) for at in (1, 2, 4, 6) for name, row in series.items()]
    gain = mean(series["steered"]) - mean(series["known ahead"])
    figures.append(Figure("Steered above known ahead, all chunks, dB", gain, Bar(-0.3)))
    return Result(figures, list(map(as_bytes, sheet)), [Plot("dB", chunks, series)])


def controls(examiner: Examiner, count: int) -> Result:
    """One key is held for a chunk, after an idle one. It is identified if its simulated video is the nearest of ten."""
    start = level_starts(count)
    keys = (*BASIC_KEYS, *FURTHER_KEYS)
    scripts = [keyed(start, f"none-4,{key}-4") for key in (*keys, "none")]
    right: dict[str, list[bool]] = {key: [] for key in keys}
    sheet = []
    for index in range(count):
        candidates = torch.stack([examiner.truth(script.scenes[index], 2) for script in scripts])
        for number, key in enumerate(keys):
            video = chunk_of(examiner.play(scripts[number], index), 2)
            right[key].append(nearest(video, candidates) == number)
            sheet.append(video[1::2])

    def identified(keys: Sequence[str], episodes: Sequence[int] = range(count)) -> float:
        return 100 * mean(right[key][index] for key in keys for index in episodes)

    figures = [
        Figure("Yaw, pitch and forward identified, %", identified(BASIC_KEYS), Bar(95)),
        Figure("Back, strafe and jump identified, %", identified(FURTHER_KEYS)),
    ]
    series = {}
    for name, third_person in (("first person", 0), ("third person", 1)):
        if own := (start.third_person == third_person).nonzero()[:, 0].tolist():
            series[name] = [identified([key], own) for key in keys]
            figures += [
                Figure(f"Yaw, pitch, forward identified, {name}, %", identified(BASIC_KEYS, own), Bar(95)),
                Figure(f"Back, strafe, jump identified, {name}, %", identified(FURTHER_KEYS, own), Bar(85)),
            ]
    return Result(figures, list(map(as_bytes, sheet)), [Plot("%", keys, series)])


def events(examiner: Examiner, count: int) -> Result:
    """Each episode starts in another weather, and an event in its second chunk asks for this one."""
    figures, sheet = [], []
    for weather, name in enumerate(WEATHERS):
        other = (weather + torch.randint(1, len(WEATHERS), (count,))) % len(WEATHERS)
        episodes = keyed(dataclasses.replace(random_starts(count), weather=other), "none-8", (-1, weather))
        videos = [examiner.play(episodes, index) for index in range(count)]
        scores = [psnr(chunk_of(video, 2), examiner.truth(episodes.scenes[i], 2)) for i, video in enumerate(videos)]
        figures.append(Figure(f"Event {name}, dB", mean(scores), Bar(26)))
        sheet += [video[::4] for video in videos[:2]]
    bars = Plot("dB", WEATHERS, {"after the event": [figure.value for figure in figures]})
    return Result(figures, list(map(as_bytes, sheet)), [bars])


def wordings(examiner: Examiner, count: int) -> Result:
    """Events in wordings never trained on. The last frame is compared with the simulator's in all six weathers."""
    right: dict[str | None, list[bool]] = {}
    sheet = []
    for text, name in read_wordings("held-out")[:: max(1, FULL_COUNT // count)]:
        wanted = WEATHERS.index(name) if name else int(torch.randint(len(WEATHERS), ()))
        before = (wanted + torch.randint(1, len(WEATHERS), (1,)) * bool(name)) % len(WEATHERS)
        episode = keyed(dataclasses.replace(random_starts(1), weather=before), "none-4")
        video = examiner.play(episode, 0, event=text)
        views = dataclasses.replace(episode.scenes[0, [-1] * len(WEATHERS)], weather=torch.arange(len(WEATHERS)))
        right.setdefault(name, []).append(nearest(video[-1], examiner.renderer(views)) == wanted)
        if len(right[name]) <= 2:
            sheet.append(as_bytes(video[::4]))
    shares = [100 * mean(each) for each in right.values()]
    bars = Plot("%", [name or "none" for name in right], {"followed": shares})
    unnamed = right.pop(None)
    named = [each for one in right.values() for each in one]
    figures = [
        Figure("Weather right from unseen wordings, %", 100 * mean(named), Bar(90)),
        Figure("Weather left alone by other events, %", 100 * mean(unnamed), Bar(90)),
    ]
    return Result(figures, sheet, [bars])


def full_turn(examiner: Examiner, count: int) -> Result:
    """32 steps to the right should end where they began. The last frame is compared with the view at every heading.

    The sky depends on the heading alone, so it tells a wrong turn from a camera that has drifted past a near landmark.
    Neither figure has a bar: pocket's place drifts as it turns, and its card gives that as a limit.
    """
    episodes = keyed(level_starts(count), "right-33,none-3")
    by_sky, by_view, sheet = [], [], []
    for index in range(count):
        video, turns = examiner.play(episodes, index), torch.arange(0, PANORAMA_WIDTH, YAW_PIXELS)
        views = episodes.scenes[index, [-1] * len(turns)]
        candidates = examiner.renderer(dataclasses.replace(views, heading=views.heading + turns))
        by_sky.append(nearest_sky(video[-1], candidates) == 0)
        by_view.append(nearest(video[-1], candidates) == 0)
        sheet.append(spread(as_bytes(video)))
    figures = [
        Figure("Heading exact after a full turn, %", 100 * mean(by_view)),
        Figure("Heading exact after a full turn, by the sky, %", 100 * mean(by_sky)),
    ]
    return Result(figures, sheet)


def nearest_sky(frame: Tensor, candidates: Tensor) -> int:
    return int((candidates - frame)[:, :, :HORIZON_ROW].abs().clamp(max=UNLIKE).flatten(1).mean(1).argmin())


def pictures(examiner: Examiner, count: int) -> Result:
    """A world starts from a foreign picture, rests for four chunks, turns and walks."""
    start = dataclasses.replace(random_starts(count, picture_share=1), picture=torch.arange(count))
    episodes = keyed(start, "none-16,right-2,w-14")
    videos = [examiner.play(episodes, index) for index in range(count)]
    scores = [psnr(chunk_of(video, 4), examiner.truth(episodes.scenes[i], 4)) for i, video in enumerate(videos)]
    sheet = [video[::4][[0, 7, 15, 17, 19, 21, 25, 31]] for video in videos]
    return Result([Figure("Foreign picture in the fourth idle chunk, dB", mean(scores))], list(map(as_bytes, sheet)))


def endurance(examiner: Examiner, count: int) -> Result:
    """Random play by day. The paths have long parted, so the last 40 chunks are compared as a whole."""
    figures, sheet = [], []
    for chunks, budget, name in ((1000, None, "chunk 1000"), (256, 255, "chunk 256, nothing forgotten")):
        start = dataclasses.replace(random_starts(1), weather=torch.tensor([0]))
        episodes = _random_play(start, chunks)
        video = examiner.play(episodes, 0, last_chunks=40, budget=budget)
        truth = mean(edge_strength(examiner.truth(episodes.scenes[0], chunks - back)) for back in range(40))
        figures.append(Figure(f"Edge strength at {name}", edge_strength(video) / truth, EDGE_BAR))
        sheet += [spread(as_bytes(part)) for part in video.chunk(4)]
    return Result(figures, sheet)


def horizon(examiner: Examiner, count: int) -> Result:
    """Random play to chunks 1, 24 and 200, for comparing models. The longer ones play fewer episodes.

    The last eight chunks count, and the sheet has the simulator's row above each of the model's.
    """
    figures, sheet = [], []
    for chunks, one_in in ((1, 1), (24, 4), (200, 12)):
        episodes, late = _random_play(random_starts(max(1, count // one_in)), chunks), min(chunks, 8)
        scores, edges, true_edges = [], [], []
        for index in range(len(episodes.actions)):
            truth = torch.cat([examiner.truth(episodes.scenes[index], chunks - back) for back in range(late)[::-1]])
            video = examiner.play(episodes, index, last_chunks=late)[-len(truth) :]
            scores.append(psnr(video, truth))
            edges.append(edge_strength(video))
            true_edges.append(edge_strength(truth))
            sheet += [spread(as_bytes(each)) for each in (truth, video) if index < 3]
        figures += [
            Figure(f"Playing to chunk {chunks}, dB", mean(scores)),
            Figure(f"Playing to chunk {chunks}, edge strength", mean(edges) / mean(true_edges)),
        ]
    return Result(figures, sheet)


def psnr(video: Tensor, truth: Tensor) -> float:
    """The mean over frames."""
    return -10 * ((video - truth) / 2).square().mean((-3, -2, -1)).log10().mean().item()


def edge_strength(video: Tensor) -> float:
    return (video.diff(dim=-1).abs().mean() + video.diff(dim=-2).abs().mean()).item()


def _random_play(start: Scene, chunks: int) -> Episodes:
    return steady(start, random_episodes(start, chunks).actions, start.weather[:, None].expand(-1, chunks))
