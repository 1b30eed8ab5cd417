"""Each measure draws its own episodes from torch's global generator, and gives figures and rows of a contact sheet."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import mean

import torch
from torch import Tensor

from worldloom.model.pocket.world import COLOURS, PANORAMA_WIDTH, WEATHERS, YAW_PIXELS
from worldloom.training.episodes import Episodes, random_episodes, random_starts
from worldloom.training.evaluation.examiner import Examiner, chunk_of, edge_strength, keyed, nearest, psnr, steady
from worldloom.training.simulator import Scene

SHEET_COLUMNS = 8
BASIC_KEYS, FURTHER_KEYS = ("left", "right", "up", "down", "w"), ("s", "a", "d", "space")
BETWEEN_BALLOONS = 256  # a heading, in pixels, with no balloon in view


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def passes(self) -> bool:
        return self.at_least <= self.value <= self.at_most


Result = tuple[list[Figure], list[Tensor]]


def tracking(examiner: Examiner, count: int) -> Result:
    """Random play for 24 chunks. The sheet has the simulator's row above each of the model's."""
    start = random_starts(count)
    episodes, others = _random_play(start, 24), _random_play(start, 4)
    scores: dict[str, list[float]] = {}
    edges, true_edges, sheet = [], [], []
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
        shown = [0, 3, 7, 15, 31, 47, 71, 95]
        sheet += [examiner.renderer(scenes[shown]), video[::4][shown]]
    means = {name: mean(values) for name, values in scores.items()}
    bars = {"Chunk 1, dB": 25, "Chunk 4, dB": 20}
    return [
        *(Figure(name, value, bars.get(name, -math.inf)) for name, value in means.items()),
        Figure("Chunk 1 above wrong actions, dB", means["Chunk 1, dB"] - means["Chunk 1, wrong actions, dB"], 6),
        Figure("Edge strength at chunk 24, of the simulator's", mean(edges) / mean(true_edges), 0.8, 1.25),
    ], sheet


def controls(examiner: Examiner, count: int) -> Result:
    """One key for a chunk, after an idle one. It is identified if its simulated video is the nearest of all ten."""
    start = _level_starts(count)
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
    return [
        Figure("Yaw, pitch and forward identified, %", 100 * mean(mean(right[key]) for key in BASIC_KEYS), 95),
        Figure("Back, strafe and jump identified, %", 100 * mean(mean(right[key]) for key in FURTHER_KEYS)),
    ], sheet


def events(examiner: Examiner, count: int) -> Result:
    """From another weather, an event in the second chunk."""
    figures, sheet = [], []
    for weather, name in enumerate(WEATHERS):
        other = (weather + torch.randint(1, len(WEATHERS), (count,))) % len(WEATHERS)
        episodes = keyed(dataclasses.replace(random_starts(count), weather=other), "none-8", (-1, weather))
        videos = [examiner.play(episodes, index) for index in range(count)]
        scores = [psnr(chunk_of(video, 2), examiner.truth(episodes.scenes[i], 2)) for i, video in enumerate(videos)]
        figures.append(Figure(f"Event {name}, dB", mean(scores), 24))
        sheet += [video[::4] for video in videos[:2]]
    return figures, sheet


def full_turn(examiner: Examiner, count: int) -> Result:
    """32 steps to the right should end where they began."""
    start = _level_starts(count)
    episodes = keyed(start, "right-33,none-3")
    exact, sheet = [], []
    for index in range(count):
        video, turns = examiner.play(episodes, index), torch.arange(0, PANORAMA_WIDTH, YAW_PIXELS)
        views = episodes.scenes[index, [-1] * len(turns)]
        views = dataclasses.replace(views, heading=views.heading + turns)
        exact.append(nearest(video[-1], examiner.renderer(views)) == 0)
        sheet.append(_spread(video))
    return [Figure("Heading exact after a full turn, %", 100 * mean(exact))], sheet


def memory(examiner: Examiner, count: int) -> Result:
    """The model invents a balloon's colour, looks away for six chunks, and looks again."""
    firsts: list[int] = []
    seconds, sheet = [], []
    while len(firsts) < count:
        start = dataclasses.replace(_level_starts(1), heading=torch.tensor([float(BETWEEN_BALLOONS)]))
        episodes = keyed(start, "none-3,right-5,none-3,left-5,none-24,right-5,none-3")
        views = episodes.scenes[0, [-1] * len(COLOURS)]
        colours = torch.arange(len(COLOURS))[:, None].expand(-1, 3)
        candidates = examiner.renderer(dataclasses.replace(views, balloons=colours))
        if (candidates[0] != candidates[1]).any(0).sum() < 100:  # A landmark hides it.
            continue
        video = examiner.play(episodes, 0)
        firsts.append(nearest(video[::4][10], candidates))
        seconds.append(nearest(video[-1], candidates))
        sheet.append(video[::4][[0, 5, 10, 13, 16, 39, 42, 47]])
    same = torch.tensor(firsts)[:, None] == torch.tensor(seconds)
    return [
        Figure("Balloon's colour kept, %", 100 * same.diagonal().float().mean().item()),
        Figure("Balloon's colour, chance from mixing episodes, %", 100 * same.float().mean().item()),
    ], sheet


def pictures(examiner: Examiner, count: int) -> Result:
    """A picture from outside the world: four idle chunks, a turn, and a walk."""
    start = dataclasses.replace(random_starts(count, picture_share=1), picture=torch.arange(count))
    episodes = keyed(start, "none-16,right-2,w-14")
    videos = [examiner.play(episodes, index) for index in range(count)]
    scores = [psnr(chunk_of(video, 4), examiner.truth(episodes.scenes[i], 4)) for i, video in enumerate(videos)]
    sheet = [video[::4][[0, 7, 15, 17, 19, 21, 25, 31]] for video in videos]
    return [Figure("Foreign picture in the fourth idle chunk, dB", mean(scores))], sheet


def endurance(examiner: Examiner, count: int) -> Result:
    """Random play by day. The paths have long parted, so the last 40 chunks are compared as a whole."""
    figures, sheet = [], []
    for chunks, budget, name in ((1000, None, "chunk 1000"), (256, 255, "chunk 256, nothing forgotten")):
        start = dataclasses.replace(random_starts(1), weather=torch.tensor([0]))
        episodes = _random_play(start, chunks)
        video = examiner.play(episodes, 0, last_chunks=40, budget=budget)
        truth = mean(edge_strength(examiner.truth(episodes.scenes[0], chunks - back)) for back in range(40))
        figures.append(Figure(f"Edge strength at {name}", edge_strength(video) / truth, 0.8, 1.25))
        sheet += [_spread(part) for part in video.chunk(4)]
    return figures, sheet


MEASURES: dict[str, Callable[[Examiner, int], Result]] = {
    measure.__name__.replace("_", "-"): measure
    for measure in (tracking, controls, events, full_turn, memory, pictures, endurance)
}


def _random_play(start: Scene, chunks: int) -> Episodes:
    return steady(start, random_episodes(start, chunks).actions, start.weather[:, None].expand(-1, chunks))


def _level_starts(count: int) -> Scene:
    return dataclasses.replace(random_starts(count), pitch=torch.zeros(count))


def _spread(video: Tensor) -> Tensor:
    return video[torch.linspace(0, len(video) - 1, SHEET_COLUMNS).long()]
