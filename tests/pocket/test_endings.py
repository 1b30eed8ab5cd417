"""What a player sees and hears on pocket once an event has ended or a reference has gone."""

import dataclasses

import numpy as np
import pytest
import torch
from PIL import Image

from tests.end_to_end.servers import EXAMPLES
from worldloom.cli.connecting import connected
from worldloom.cli.eval import eval as eval_command
from worldloom.families.pocket.sky import weather_in
from worldloom.families.pocket.world import WEATHERS
from worldloom_training.episodes import random_starts
from worldloom_training.renderer import Renderer

MEADOW = {"environment": "a meadow with a path"}
NIGHT = EXAMPLES.parent / "services/worldloom/player/gallery/keeper.png"


@pytest.fixture(scope="module")
def client():
    with connected(eval_command.make_context("eval", []).params) as client:
        yield client


def new_world(client, image, description=MEADOW, **options):
    return client.create_session(image, description=description, mode="stepped", lossless=True, seed=1, **options)


def look(stream, keys="none-4"):
    return stream.step(keys)[-1]


def weather(frame):
    return weather_in(torch.from_numpy(frame).movedim(-1, 0) / 127.5 - 1)


def loudness(stream, keys):
    """Of the last quarter of a second."""
    stream.send_steps(keys)
    return np.concatenate([frame.sound for frame in stream.frames()])[-12_000:].std()


def test_the_weather_is_told_from_any_view():
    torch.manual_seed(0)
    wanted = torch.arange(60) % len(WEATHERS)
    views = Renderer()(dataclasses.replace(random_starts(60), weather=wanted))
    assert sum(weather_in(view) == WEATHERS[index] for view, index in zip(views, wanted, strict=True)) >= 59


def test_passing_rain_leaves_neither_picture_nor_sound_in_a_night_that_only_the_image_has(client):
    with client.play(session := new_world(client, NIGHT)) as stream:
        stream.send_event("it starts to rain", seconds=1.5)
        assert weather(look(stream)) == "rain"
        raining = loudness(stream, "none-4")
        assert weather(look(stream)) == "night"
        assert loudness(stream, "none-12") < raining / 10
        assert weather(look(stream, "right-8")) == "night"
    assert "event" not in client.get_world_state(session).prompt


def test_snow_over_lasting_rain_goes_back_to_rain_and_then_to_a_cuts_sunset(client):
    with client.play(session := new_world(client, NIGHT, sound=False)) as stream:
        look(stream)
        stream.cut(EXAMPLES / "sunset.png")
        stream.send_event("it rains", lasting=True, id="rain")
        stream.send_event("snow falls", lasting=True, id="snow")
        assert weather(look(stream)) == "snow"
        stream.end_event("snow")
        assert weather(look(stream)) == "rain"
    with client.play(client.fork_session(session)) as stream:
        stream.send_event("a dog barks", id="rain")
        assert weather(look(stream)) == "sunset"


def test_a_photograph_goes_back_to_the_weather_that_it_dissolved_into(client, tmp_path):
    Image.new("RGB", (128, 64), (30, 8, 36)).save(photograph := tmp_path / "dark.png")
    with client.play(new_world(client, photograph, sound=False)) as stream:
        before = weather(look(stream, "w-12"))
        stream.send_event("it snows", seconds=0.5)
        assert [before, weather(look(stream)), weather(look(stream))] == ["night", "snow", "night"]


def test_a_prompts_weather_stays_and_outlasts_an_event(client):
    with client.play(new_world(client, EXAMPLES / "day.png", sound=False)) as stream:
        stream.step("none-4", "thick fog")
        assert weather(stream.step("none-4", "a meadow")[-1]) == "fog"
        stream.send_event("night falls", seconds=0.5)
        assert [weather(look(stream)), weather(look(stream))] == ["night", "fog"]


def test_a_coat_goes_back_to_its_colour(client):
    def redness(frame):
        red, _, blue = frame[44:54, 61:67].mean((0, 1))
        return red - blue

    walker = MEADOW | {"subjects": [{"name": "Walker", "appearance": "in a blue coat", "player": True}]}
    with client.play(new_world(client, EXAMPLES / "walker.png", walker, sound=False, perspective="tps")) as stream:
        stream.send_event("The character is: in a yellow coat", seconds=0.5)
        assert redness(look(stream)) > 30 > -30 > redness(look(stream))


def test_a_reference_gives_way_to_later_words_and_leaves_nothing_when_it_goes(client):
    with client.play(new_world(client, NIGHT, sound=False)) as stream:
        stream.describe(MEADOW | {"reference": "a sunny meadow"})
        assert weather(look(stream)) == "day"
        stream.send_reference(None)
        assert weather(look(stream)) == "night"
        stream.describe(MEADOW | {"reference": "a sunny meadow"})
        stream.send_event("it rains", seconds=0.5)
        assert [weather(look(stream)), weather(look(stream))] == ["rain", "day"]
        stream.describe(MEADOW | {"ambience": "It snows."})
        assert weather(look(stream)) == "snow"
