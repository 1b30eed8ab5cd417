"""The checks and choices that `render` makes before any job is rendered."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from worldloom.client import Model
from worldloom.inputs.jobs import Job, parse_jobs
from worldloom.inputs.pictures import normalised
from worldloom.inputs.script import field
from worldloom.world.errors import InputError
from worldloom.world.prompt import check_prompt
from worldloom.world.runs import quoted
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings
from worldloom.world.spec import ModelSpec

WATCHABLE_WIDTH = 768
# Every valid script fits these settings, so they find most errors before a model has taken minutes to load.
ANY_MODEL = Settings(variant="", height=0, width=0, chunk_length=1)


def check_jobs(items: Sequence[object], path: Path, out: Path) -> None:
    """Make every check that needs no model."""
    good_images: set[Path] = set()

    def check(job: Job) -> None:
        if job.image_path not in good_images:
            with field("image_path"):
                data = job.read_image()
                with field(quoted(job.image_path.name)):
                    normalised(data, 32, 32, "crop")  # Only decoding finds damage past the header.
            good_images.add(job.image_path)
        for name, text in job.script.prompts.items():
            with field(name):
                check_prompt(text)
        if video_path(out, job).is_dir():
            raise InputError(f"output_name: {video_path(out, job)} is a folder; choose another name")

    parse_jobs(items, path, ANY_MODEL, check, controls=None)


def video_path(out: Path, job: Job) -> Path:
    return out / f"{job.output_name}.mp4"


def resolve_settings(model: Model, chosen: Mapping[str, Any]) -> Settings:
    """Fill in the settings as the server would, but once, so that a random seed is the same for every job."""
    spec = ModelSpec(model.name.removeprefix("models/"), "", model.variants, max_latent_frames=model.max_latent_frames)
    return spec.settings(chosen)


def remembering_all(job: Job, model: Model, settings: Settings) -> Settings:
    """Choose the smallest memory budget that forgets nothing, if the model allows that budget."""
    if len(job.script.actions) > model.max_latent_frames or "memory_budget" in model.variants[settings.variant].fixed:
        return settings
    before_last = len(job.script.chunk_prompt_names) - 1
    return dataclasses.replace(settings, memory_budget=max(before_last, MIN_MEMORY_BUDGET))


def default_scale(model: Model, settings: Settings) -> int:
    """Enlarge the video of a model whose usual picture is too small to watch. Any other keeps the size asked for."""
    small = 2 * model.variants[settings.variant].defaults.width <= WATCHABLE_WIDTH
    return max(1, WATCHABLE_WIDTH // settings.width) if small else 1
