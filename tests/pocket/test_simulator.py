import dataclasses

import pytest
import torch

from worldloom.families.pocket.world import PITCH_PIXELS, YAW_PIXELS
from worldloom_training.episodes import random_starts
from worldloom_training.evaluation.examiner import keyed
from worldloom_training.renderer import Renderer


@pytest.fixture(scope="module")
def renderer():
    return Renderer()


@pytest.fixture
def start():
    torch.manual_seed(0)
    level = torch.zeros(4, dtype=torch.long)
    return dataclasses.replace(random_starts(4), pitch=level.float(), third_person=level, weather=level)


def first_and_last(renderer, start, keys):
    scenes = keyed(start, keys).scenes
    return renderer(scenes[:, 0]), renderer(scenes[:, -1])


def test_turning_right_moves_the_picture_one_token_left(renderer, start):
    before, after = first_and_last(renderer, start, "none-3,right-1")
    torch.testing.assert_close(after[..., :-YAW_PIXELS], before[..., YAW_PIXELS:], atol=5e-3, rtol=0)
    assert (after - before).abs().mean() > 0.02


def test_looking_up_moves_the_picture_down(renderer, start):
    before, after = first_and_last(renderer, start, "none-3,up-1")
    moved, kept = after[:, :, PITCH_PIXELS:], before[:, :, :-PITCH_PIXELS]
    torch.testing.assert_close(moved, kept, atol=5e-3, rtol=0)


@pytest.mark.parametrize("keys", ["w-3,s-3,none-2", "none-2,wd-3,sa-3", "right-33,none-3", "space-2,none-6"])
def test_only_a_closed_path_ends_at_the_first_picture(renderer, start, keys):
    before, after = first_and_last(renderer, start, keys)
    closed = keys != "w-3,s-3,none-2"  # Frame 0 is idle, so this one walks two steps out and three back.
    assert ((after - before).abs().max() < 5e-3) == closed


def test_a_weather_lasts_until_a_prompt_names_another(start):
    scenes = keyed(start, "none-16", (-1, 2, -1, 4)).scenes
    assert scenes.weather[0].tolist() == [0] * 4 + [2] * 8 + [4] * 4
