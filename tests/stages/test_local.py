"""LocalWorld, as a researcher uses it."""

from pathlib import Path

import numpy as np
import pytest

from worldloom.cli.embedded import embedded_server
from worldloom.client import Client
from worldloom.local import LocalWorld
from worldloom.world.action import Action
from worldloom.world.errors import InputError

ROOT = Path(__file__).parents[2]
# The docs show this, word for word.
EXAMPLE = """
from worldloom.local import LocalWorld

world = LocalWorld.open("pocket", "examples/day.png", "a meadow below mountains", seed=7)
frames = world.step("w+right")  # one chunk, as uint8 (13, 64, 128, 3)
frames = world.step("w", prompt="a meadow, and night falls")  # later chunks have 16 frames
latents = world.latents  # of that chunk, as float32 (16, 4, 8, 16)
"""


def test_the_example_gives_the_frames_that_a_server_gives(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(EXAMPLE, made := {})
    assert (made["latents"].shape, made["latents"].dtype) == ((16, 4, 8, 16), np.float32)
    with embedded_server({"warm_up": False}) as address, Client(address) as client:
        session = client.create_session(
            "examples/day.png", "a meadow below mountains", mode="stepped", lossless=True, seed=7
        )
        with client.play(session) as stream:
            assert stream.step("w+right").shape == (13, 64, 128, 3)
            served = stream.step("w", "a meadow, and night falls")
    assert served.shape == (16, 64, 128, 3) and made["frames"].dtype == np.uint8
    assert np.array_equal(made["frames"], served)


def test_a_refused_step_loses_nothing():
    picture = np.full((30, 50, 3), 128, np.uint8)
    world = LocalWorld.open("pocket", picture, "a meadow", seed=1)
    twin = LocalWorld(world.call, world.settings, (ROOT / "examples/day.png").read_bytes(), name="twin")
    twin.images, twin.prompt = world.images, world.prompt
    for actions, prompt, words in (
        ("q", None, "unknown key"),
        ([Action(buttons=("dash",))] * 4, None, "no control 'dash'"),
        ([Action()] * 3, "fog", "needs 4 actions"),
        ("w", " ", "prompt is empty"),
    ):
        with pytest.raises(InputError, match=words):
            world.step(actions, prompt)
    assert np.array_equal(world.step("w"), twin.step([Action(forward=1)] * 4))
