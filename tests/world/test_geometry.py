import random

import pytest

from worldloom.world.action import Action
from worldloom.world.clock import FrameClock
from worldloom.world.controls import Button, ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.geometry import Geometry
from worldloom.world.live_controls import Controls
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

DASHING = ControlSpec(axes=("forward", "yaw"), perspectives=("fps",), buttons=(Button("dash", "Dash"),))


@pytest.mark.parametrize("seed", range(20))
def test_every_frame_is_in_exactly_the_chunk_that_claims_it(seed):
    rng = random.Random(seed)
    per_latent = rng.randint(1, 8)
    geometry = Geometry(per_latent, rng.randint(1, per_latent), 4, 8)
    settings = Settings("only", 8, 8, rng.randint(1, 5), geometry=geometry)
    clock = FrameClock(settings, rng.randint(-(-settings.fps // per_latent), 24))
    assert settings.first_frame(1) == geometry.first_latent_frames + per_latent * (settings.chunk_length - 1)
    for counter in (settings, clock):
        for chunk in range(12):
            frames = range(counter.first_frame(chunk), counter.first_frame(chunk + 1))
            assert {counter.chunk_of(frame) for frame in frames} == {chunk}


def test_sizes_follow_the_models_geometry_and_no_user_can_change_it():
    defaults = Settings("only", 48, 72, 1, geometry=Geometry(3, 1, 4, 24))
    model = ModelSpec("small", "", {"only": Variant(defaults, frozenset(), "")})
    assert model.settings({"height": 24, "chunk_length": 3}).grid == (6, 18)
    with pytest.raises(InputError, match="height must be a multiple of 24"):
        model.settings({"height": 64})
    with pytest.raises(InputError, match="geometry is fixed"):
        model.settings({"geometry": Geometry(4, 1, 4, 24)})


@pytest.mark.parametrize(
    ("action", "name"),
    [
        (Action(jump=True), "jump"),
        (Action(pitch=1), "pitch"),
        (Action(buttons=("fly",)), "fly"),
        (Action(buttons=("yaw",)), "yaw"),
        (Action(perspective="tps"), "tps"),
    ],
)
def test_a_control_that_the_model_lacks_is_refused_by_name(action, name):
    DASHING.check(Action(forward=1, yaw=3, buttons=("dash",)))
    with pytest.raises(InputError, match=f"has no .*{name}"):
        DASHING.check(action)


def test_a_tapped_button_is_never_lost_and_keys_that_the_model_lacks_do_nothing():
    controls = Controls(Settings("only", 64, 64, 2), DASHING)
    controls.hold(["forward", "jump", "left", "look_up"], ["dash"], 0)
    controls.look(0, 30)
    controls.hold(["forward", "jump"], [], 0)
    assert controls.plan(2, 2, "fps", 0) == (Action(forward=1, buttons=("dash",)), Action(forward=1))
