"""The measures are tried on worlds whose behaviour is known."""

import dataclasses
import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from worldloom.cli import eval as command
from worldloom.cli.main import main
from worldloom.evaluation import measures
from worldloom.evaluation.results import Bar, Figure, Result
from worldloom.world.errors import InputError
from worldloom_training.evaluation import suite
from worldloom_training.evaluation.examiner import level_starts
from worldloom_training.evaluation.measures import nearest_sky
from worldloom_training.renderer import Renderer


class Panorama:
    """An explorer of a noisy wall. Each key slides it, and with each chunk it can fade to grey."""

    def __init__(self, slides, fading=0.0):
        self.slides, self.fading = slides, fading
        self.wall = np.random.default_rng(0).integers(0, 256, (64, 512, 3), np.uint8)

    def picture(self, run):
        return self.wall[:, :128]

    def play(self, run, keys):
        places = np.cumsum([0, *(self.slides.get(held, 0) for held in keys)])
        views = np.stack([np.roll(self.wall, -place, 1)[:, :128] for place in places])
        return (128 + (views - 128.0) * (1 - self.fading) ** np.arange(len(views))[:, None, None, None]).astype(
            np.uint8
        )


EXACT = {"right": 20, "left": -20, "w": 3, "s": -3}


def figures(measure, explorer):
    return [figure.value for figure in measure(explorer, 1, 8).figures]


@pytest.mark.parametrize(
    ("slides", "share"), [(EXACT, 100), ({"right": -20, "left": 20}, 0), ({}, 0), ({"left": -9}, 50)]
)
def test_a_pan_counts_only_in_the_right_direction(slides, share):
    assert figures(measures.pan, Panorama(slides)) == [48, share]


@pytest.mark.parametrize("measure", [measures.out_and_back, measures.turn_and_return])
def test_a_return_scores_only_if_it_arrives(measure):
    exact, short = figures(measure, Panorama(EXACT)), figures(measure, Panorama(EXACT | {"left": -19, "s": -2}))
    assert exact[::2] == [48, 48]
    assert max(*exact[1::2], *short) < 10


def test_fading_shows_at_rest_and_in_a_wander():
    assert figures(measures.rest, Panorama(EXACT)) == [48, 48, 1]
    first, last, edges = figures(measures.rest, Panorama(EXACT, fading=0.1))
    assert (last < first - 10, edges) == (True, pytest.approx(0.9**8, abs=0.02))
    assert figures(measures.drift, Panorama(EXACT, fading=0.1))[0] == pytest.approx(0.9**8, abs=0.02)


@pytest.mark.parametrize(("fault", "missed"), [(None, []), ("blur", [2, 3]), ("seam", [3])])
def test_steering_misses_a_bar_if_it_blurs_or_jumps(fault, missed):
    class Steered(Panorama):
        def steer(self, run, keys, as_if_live, reseeded=False):
            video = self.play(run, keys) // 2
            if as_if_live and fault == "seam":
                video[::4] += 100
            return video // 2 if as_if_live and fault == "blur" else video

    result = measures.steering(Steered(EXACT), 1, 8)
    assert [index for index, figure in enumerate(result.figures) if figure.misses()] == missed


def test_the_sky_tells_each_heading_from_its_neighbours_wherever_the_camera_has_drifted():
    torch.manual_seed(0)
    starts, renderer = level_starts(12), Renderer()
    for index in range(12):
        views = starts[[index] * 3]
        views = dataclasses.replace(views, heading=views.heading + torch.tensor([-16, 0, 16]))
        candidates, drifted = renderer(views), renderer(dataclasses.replace(views, x=views.x + 0.5))
        assert [nearest_sky(frame, candidates) for frame in drifted] == [0, 1, 2]


@pytest.mark.parametrize(
    ("value", "status", "verdicts"),
    [
        (27, 0, ["ok (at least 27)", "ok (0.8 to 1.25)", ""]),
        (26, 1, ["MISSED (at least 27)", "ok (0.8 to 1.25)", ""]),
    ],
)
def test_only_a_figure_that_misses_its_bar_fails_the_command(monkeypatch, tmp_path, value, status, verdicts):
    given = [Figure("a", value, Bar(27)), Figure("b", 1, Bar(0.8, 1.25)), Figure("c", 0)]
    monkeypatch.setitem(suite.MEASURES, "events", lambda *_: Result(given, [np.zeros((1, 8, 8, 3), np.uint8)]))
    result = CliRunner().invoke(main, ["eval", "--measure=events", "--episodes=1", f"--out={tmp_path}"])
    assert (result.exit_code, [line[59:] for line in result.stdout.splitlines()[:3]]) == (status, verdicts)
    assert f"| a | {value}.00 | {verdicts[0]} |" in (tmp_path / "report.md").read_text()


def test_the_command_offers_every_simulated_measure():
    assert tuple(suite.MEASURES) == command.SIMULATED


@pytest.mark.parametrize(
    ("asked", "model", "pictures", "remote", "cause"),
    [
        (["tracking"], "worldplay2", True, False, "compares with pocket's simulator"),
        ([], "worldplay2", False, False, "--image"),
        (["forgetting"], "pocket", False, True, "--model in place of --server"),
    ],
)
def test_a_measure_that_cannot_run_is_refused(asked, model, pictures, remote, cause):
    with pytest.raises(InputError, match=cause):
        command._chosen(asked, model, pictures, remote)


def test_a_picture_is_measured_without_the_simulator_and_reported(tmp_path):
    Image.radial_gradient("L").save(tmp_path / "photo.png")
    arguments = [f"--image={tmp_path}/photo.png", "--chunks=2", "--episodes=1", "--memory-budget=4"]
    result = CliRunner().invoke(main, ["eval", *arguments, f"--out={tmp_path}"])
    assert result.exit_code == 0, result.output
    report, text = json.loads((tmp_path / "report.json").read_text()), (tmp_path / "report.md").read_text()
    assert (list(report["figures"]), report["settings"]) == (list(measures.MEASURES), {"memory_budget": 4})
    assert report["figures"]["pan"]["Start picture after four idle chunks, dB"] > 22
    for name in ("pan.png", "rest.png", "rest-plot.png", "turn-and-return-plot.png"):
        assert f"]({name})" in text
        Image.open(tmp_path / name).verify()
