"""The versions that a GPU machine is given."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def pins(name):
    lines = (ROOT / name).read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith(("#", "-")))


@pytest.mark.parametrize("name", ["constraints-cpu.txt", "constraints-gpu.txt"])
def test_a_machines_pins_suit_the_package_and_leave_the_shared_ones_alone(name):
    project, own = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"], pins(name)
    extras = project["optional-dependencies"]
    wanted = map(Requirement, [*project["dependencies"], *extras["kernels"], *extras["tensorrt"]])
    fitting = {each.name: own[each.name] in each.specifier for each in wanted if each.name in own}
    assert {"torch", "triton"} <= fitting.keys() and all(fitting.values())
    assert not own.keys() & pins("constraints.txt").keys()


def test_the_stage_image_gets_a_whole_cudnn_and_one_tensorrt():
    assert "--constraint /src/constraints-gpu.txt" in (ROOT / "k8s/stage.Dockerfile").read_text()
    gpu = pins("constraints-gpu.txt")
    assert not gpu["nvidia-cudnn-cu13"].startswith("9.20.") and "tensorrt" in gpu
