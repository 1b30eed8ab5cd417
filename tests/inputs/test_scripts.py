import dataclasses
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import VECTORS
from tests.inputs.samples import ITEM, SETTINGS
from worldloom.inputs.jobs import parse_job
from worldloom.inputs.script import parse_script
from worldloom.world.action import Action
from worldloom.world.controls import Button, ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.keys import parse_actions
from worldloom.world.settings import Settings

INPUTS = json.loads((VECTORS / "inputs.json").read_text())


@pytest.mark.parametrize("case", INPUTS["actions"], ids=lambda case: case["action"])
def test_actions_match_the_reference(case):
    arguments = case["action"], case["perspective"], case["yaw_speed"], case["pitch_speed"]
    if "rejected" in case:
        with pytest.raises(InputError):
            parse_actions(*arguments)
    else:
        assert [list(action.row()) for action in parse_actions(*arguments)] == case["rows"]


@pytest.mark.parametrize("case", INPUTS["jobs"], ids=lambda case: case.get("rejected", "accepted"))
def test_job_items_match_the_reference(case):
    chosen = dict(INPUTS["job_settings"])
    arguments = case["item"], chosen.pop("index"), Path("jobs"), dataclasses.replace(SETTINGS, **chosen)
    if "rejected" in case:
        with pytest.raises(InputError):
            parse_job(*arguments)
        return
    job = parse_job(*arguments)
    assert len(job.script.actions) == case["latent_frames"]
    assert list(job.script.chunk_prompt_names) == case["chunk_prompts"]
    assert list(job.script.chunk_prompts) == [case["item"][name] for name in case["chunk_prompts"]]
    assert (job.output_name, job.image_path) == (case["output_name"], Path("jobs/pictures/trail.jpg"))


@pytest.mark.parametrize("action", ["w-100001", "w-60000,s-60000", "w-" + "9" * 5000])
def test_a_script_past_the_limit_is_refused_in_a_short_message(action):
    with pytest.raises(InputError, match=r"^action: .{,150}limit.{,60}$"):
        parse_script(ITEM | {"action": action}, SETTINGS)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([-1, 0, 1]), st.booleans(), st.integers(1, 9)), min_size=1))
def test_written_actions_read_back(runs):
    text = ",".join(f"{['s', 'd', 'w'][move + 1]}{'+Space' * jump} - {count}" for move, jump, count in runs)
    expected = [(move, jump) for move, jump, count in runs for _ in range(count)]
    assert [(a.forward, a.jump) for a in parse_actions(text, "fps", 3, 1)] == [(0, False), *expected[1:]]


DASHER = ControlSpec(("forward", "yaw"), ("fps",), (Button("dash", "Dash"), Button("crouch", "Crouch")))


def script(action, controls, perspective="fps"):
    item = ITEM | {"action": f"{action}-4", "perspective": perspective, "prompt_event": "prompt1-4"}
    return parse_script(item, SETTINGS, controls)


@pytest.mark.parametrize("controls", [DASHER, None], ids=["known model", "unknown model"])
def test_a_models_own_buttons_are_written_like_keys(controls):
    idle, action, *_ = script("Dash+w+crouch", controls).actions
    assert (idle.buttons, action.buttons, action.forward) == ((), ("crouch", "dash"), 1)


@pytest.mark.parametrize("name", ["space", "a", "wd", "up", "fly"])
def test_a_control_that_the_model_lacks_is_refused_by_name(name):
    with pytest.raises(InputError, match=f"^action: '{name}' is an unknown key .* of w, s, left, right, dash, crouch "):
        script(f"dash+{name}", DASHER)


def test_a_perspective_that_the_model_lacks_is_refused():
    with pytest.raises(InputError, match=r"^perspective: this model has no perspective 'tps'"):
        script("w", DASHER, "tps")


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(list(ITEM)), st.none() | st.integers() | st.lists(st.text()) | st.text("wsprompt12-+, \0/.~"))
def test_any_value_is_parsed_or_refused(name, value):
    try:
        job = parse_job(ITEM | {name: value}, 0, Path("jobs"), SETTINGS)
    except InputError as error:
        assert str(error).startswith((f"{name}: ", "prompt_event: "))
    else:
        assert len(job.script.actions) == 4 * len(job.script.chunk_prompts)


def test_a_model_with_chunks_of_three_takes_counts_in_fours_and_moves_each_prompt_to_the_nearest_chunk():
    item = {"perspective": "tps", "action": "w-16", "prompt1": "a", "prompt2": "b"}
    settings = Settings("", 64, 64, 3)
    script = parse_script(item | {"prompt_event": "prompt1-4,prompt2-4,prompt1-4,prompt2-4"}, settings)
    assert script.chunk_prompts == tuple("abbabb")
    assert script.chunk_actions(5, 3) == (Action(forward=1, perspective="tps"), *[Action(perspective="tps")] * 2)
    with pytest.raises(InputError, match="'prompt1-5' ends inside a chunk"):
        parse_script(item | {"prompt_event": "prompt1-5,prompt2-11"}, settings)
