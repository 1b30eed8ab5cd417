"""A rollout of WorldPlay2's vectors."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from worldloom.contract import messages as m
from worldloom.inputs.script import field, parse_script
from worldloom.local import Call, LocalWorld
from worldloom.verification.sampling import Compared, compared_texts, picture_file, play_chunks
from worldloom.verification.vectors import ExpertCase, Vectors
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings


def setups(case: ExpertCase, flags: Mapping[str, Any]) -> list[dict[str, Any]]:
    if flags["variant"] and case.variant not in flags["variant"]:
        return []
    experts = () if case.weights == case.variant else ("high_noise_model", "low_noise_model")
    files = {expert: flags[expert] or str(Path(flags["model"]) / case.weights / expert) for expert in experts}
    return [{"variant": (case.variant,), **files}]


def play(call: Call, vectors: Vectors, name: str) -> dict[str, Compared]:
    (description,) = call("denoiser", m.Describe())
    case, model = vectors.index.rollouts[name], description.model
    with field(f"rollout {name}"):
        settings = model.settings(_chosen(vectors, name))
        script = parse_script(vectors.index.prompts | case.job, settings)
        chunks = len(script.chunk_prompts)
        settings = model.settings(vars(settings) | {"memory_budget": max(MIN_MEMORY_BUDGET, chunks - 1)})
    world = LocalWorld(call, settings, picture_file(vectors, "image"), "stretch", name)
    prompts = {**script.prompts, **({f"{name}_negative": settings.negative_prompt} if settings.guided else {})}
    texts = {label: world.encode_text(prompt) for label, prompt in prompts.items()}
    results = {"actions": np.array([action.row() for action in script.actions], np.float32)}
    results |= play_chunks(world, vectors, script.actions, script.chunk_prompt_names, texts)
    compared = {part: Compared(result, vectors[f"{name}.{part}"]) for part, result in results.items()}
    return compared | compared_texts(vectors, texts)


def _chosen(vectors: Vectors, name: str) -> dict[str, Any]:
    case = vectors.index.rollouts[name]
    names = {setting.name for setting in dataclasses.fields(Settings)}
    return {setting: value for setting, value in msgspec.structs.asdict(case).items() if setting in names} | {
        "variant": case.variant,
        "solver": "dpm++" if case.solver == "dpm" else case.solver,
        "negative_prompt": case.negative_prompt or vectors.index.default_negative_prompt,
    }
