"""`worldloom render`, which turns a job file into MP4 files."""

import os
import sys
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from worldloom.cli.connecting import connected, server_options
from worldloom.cli.options import (
    chosen_settings,
    delivery_options,
    engine_options,
    from_flags,
    offload_option,
    option,
    options_of,
    stage_options,
    world_options,
)
from worldloom.client.requests import video_format
from worldloom.client.types import Fit
from worldloom.inputs.jobs import parse_jobs, read_job_file
from worldloom.media.marking import SigningOptions, load_signer
from worldloom.rendering import plan
from worldloom.rendering.renderer import Output, render_job
from worldloom.world.clock import VideoFormat
from worldloom.world.errors import InputError, WorldloomError


@click.command()
@click.argument("job_file", metavar="JOBS.json", type=click.Path(path_type=Path))
@option("--out", required=True, metavar="DIR", type=click.Path(path_type=Path), help="The folder for the videos.")
@option(
    "--fit",
    default="stretch",
    type=click.Choice(["stretch", "crop"]),
    help="How an image of another shape meets the video's.",
)
@option("--scale", type=click.IntRange(1, 16), help="Enlarge the video. By default only a small model's is.")
@delivery_options
@options_of(SigningOptions)
@server_options(default=None)
@world_options
@engine_options
@offload_option("auto")
def render(job_file: Path, out: Path, fit: Fit, scale: int | None, **flags: Any) -> None:
    """Render each job of a job file to an MP4 file."""
    delivery = video_format(flags["deliver"] or VideoFormat())
    items = read_job_file(job_file)
    plan.check_jobs(items, job_file, out)
    _check_folder(out)
    signer = load_signer(from_flags(SigningOptions, flags))
    budget = None if flags["server"] else _largest_budget(items, job_file, flags)
    with connected(flags | {"memory_budget": flags["memory_budget"] or budget}) as client:
        model, chosen = client.list_models()[0], chosen_settings(flags)
        settings = plan.resolve_settings(model, chosen)
        jobs = parse_jobs(items, job_file, settings, controls=model.controls)
        delivery.check(settings)
        scale = scale or (1 if delivery.width else plan.default_scale(model, settings))
        output = Output(fit, scale, delivery.filled(settings), flags["sound"], signer)
        _note(f"{model.description} It generates {settings.width}x{settings.height}{', enlarged here' * (scale > 1)}.")
        if chosen.get("seed", 0) < 0:
            _note(f"The seed is {settings.seed}.")
        _make_folder(out)
        total = sum(output.frames(job, settings) for job in jobs)
        interval = 0.1 if sys.stderr.isatty() else 10
        # Frames come a chunk at a time, so only the average rate predicts the time left.
        with tqdm(total=total, unit="frame", dynamic_ncols=True, mininterval=interval, miniters=1, smoothing=0) as bar:
            for job in jobs:
                bar.set_description(f"{job.index + 1}/{len(jobs)} {job.output_name[:40]}")
                own = settings if "memory_budget" in chosen else plan.remembering_all(job, model, settings)
                if not own.window and len(job.script.chunk_prompt_names) > own.memory_budget + 1:
                    _note(
                        f"{job.output_name} is longer than its memory of {own.memory_budget} chunks, and forgets some."
                    )
                try:
                    render_job(client, job, own, output, plan.video_path(out, job), bar)
                except WorldloomError as error:
                    raise WorldloomError(f"{job_file}, item {job.index}: {error}") from error
                with tqdm.external_write_mode():
                    click.echo(plan.video_path(out, job))


def _largest_budget(items: list[object], job_file: Path, flags: dict[str, Any]) -> int:
    """Check the jobs against the spec before the model loads, and return the memory budget that the longest needs."""
    from worldloom.families.registry import find_family  # Only a command with its own server loads torch.

    spec = find_family(stage_options(flags)).spec
    jobs = parse_jobs(items, job_file, spec.settings(chosen_settings(flags)), controls=spec.controls)
    return max(len(job.script.chunk_prompt_names) for job in jobs) - 1


def _note(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


def _check_folder(out: Path) -> None:
    existing = next(folder for folder in (out.absolute(), *out.absolute().parents) if os.path.lexists(folder))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"--out: {existing} is not a folder that can be written; choose another")


def _make_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out: {out} cannot be made ({error.strerror}); choose another") from error
