import math

import pytest

from worldloom.families.worldplay2.family import DEFAULTS
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError
from worldloom.world.spec import ModelSpec, Variant

MODEL = ModelSpec(
    "test", "", {name: Variant(DEFAULTS[name], frozenset(["steps"] * (name == "fast")), "") for name in DEFAULTS}
)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("height", 100), ("width", 0), ("width", 4096), ("chunk_length", 3), ("chunk_length", 0), ("sink", 5)),
        *(("anchor", 0), ("steps", 8), ("shift", math.nan), ("guidance", -1), ("solver", "euler"), ("fps", 0)),
        *(("yaw_speed", math.inf), ("seed", 2**63), ("variant", "slow"), ("memory_budget", 3), ("memory_budget", 256)),
    ],
)
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name} "):
        MODEL.settings({name: value})


def test_the_default_budget_stays_within_the_trained_positions():
    assert MODEL.settings({}).memory_budget == 64
    assert MODEL.settings({"variant": "bi"}).memory_budget == 31


def test_a_negative_seed_is_drawn_at_random():
    seeds = {MODEL.settings({"seed": -1}).seed for _ in range(4)}
    assert len(seeds) > 1 and min(seeds) >= 0


def test_options_survive_the_way_through_variables():
    options = StageOptions(model="my weights/é", variant=("fast", "ar"), threads=2, cache_gib=0.5, warm_up=False)
    assert StageOptions.from_variables(options.with_variables({"WORLDLOOM_BASE_DIR": "stale"})) == options
