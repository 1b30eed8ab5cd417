"""TensorRT against torch.compile. Two blocks at full width stand for the expert, whose engines would take too long."""

import dataclasses
import tempfile
from typing import Any

import torch

from worldloom.engine.backends.tensorrt.build import Builder, build_missing
from worldloom.engine.backends.tensorrt.store import Engines
from worldloom.engine.devices import choose_dtype, race
from worldloom.engine.trials import relative_error
from worldloom.families.worldplay2.architecture import RandomExperts
from worldloom.stage_options import StageOptions
from worldloom.stages.tensors import unpack
from worldloom_gpucheck.chunk import expert_world
from worldloom_gpucheck.runner import Alone
from worldloom_gpucheck.scale import Scale


def check_engines(scale: Scale, rival: StageOptions, alone: Alone) -> dict[str, Any]:
    config, device = dataclasses.replace(scale.config, layers=2), scale.device
    family = RandomExperts(config, scale.settings, experts=1)
    (expert,) = family.load_experts("fast", device, choose_dtype(rival.precision, device))
    with tempfile.TemporaryDirectory() as folder:
        engines = Engines.of(expert, (family.spec.default.fingerprint, 0), rival.precision, device, folder)
        list(build_missing(expert, engines, Builder(config, scale.chunk_tokens), None))
        ours = expert_world(scale, config, dataclasses.replace(rival, backend="tensorrt", engine_dir=folder))
    if ours.stage.runtime().backend != "tensorrt":
        raise RuntimeError("the engines did not load")
    worlds, latents = {"TensorRT": ours, "rival": expert_world(scale, config, rival)}, []
    for world in worlds.values():
        world.remember()
        made = world.generate()
        latents.append(unpack("latents", made, made.shape, torch.device("cpu")))
    alone()
    times = race({name: world.generate for name, world in worlds.items()}, device, scale.rounds)
    return {"error": relative_error(*latents), "speed_up": times["rival"] / times["TensorRT"]}
