"""`worldloom compile`."""

import gc
from pathlib import Path
from typing import Any

import click
import torch
from tqdm import tqdm

from worldloom.cli.calibration import calibrate
from worldloom.cli.options import model_options, option, stage_options
from worldloom.engine.backends.fp8 import FP8_PRECISIONS
from worldloom.engine.backends.tensorrt.build import Builder, build_missing
from worldloom.engine.backends.tensorrt.store import Engines, import_tensorrt
from worldloom.engine.devices import choose_dtype
from worldloom.families.registry import find_family
from worldloom.families.wan.family import TransformerFamily
from worldloom.inputs.jobs import parse_jobs, read_job_file
from worldloom.stages.loading import choose_device
from worldloom.world.errors import InputError


@click.command()
@option("--calibration", type=Path, metavar="JOBS.json", help="For fp8: jobs like the worlds that you will serve.")
@model_options
def compile(calibration: Path | None, **flags: Any) -> None:
    """Build the engines of --backend tensorrt, for this kind of GPU. Those already built are kept."""
    options = stage_options(flags)
    if (options.precision in FP8_PRECISIONS) != (calibration is not None):
        raise InputError("--precision fp8 or fp8-all, and --calibration JOBS.json, go together")
    import_tensorrt()
    if not isinstance(family := find_family(options), TransformerFamily):
        raise InputError(f"{family.spec.name} has no TensorRT back end, so there is nothing to compile")
    device = choose_device(options.device, family)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    for name, variant in family.spec.variants.items():
        settings, peaks = variant.defaults, None
        if calibration:
            peaks = calibrate(options, settings, parse_jobs(read_job_file(calibration), calibration, settings))
            gc.collect()
            torch.cuda.empty_cache()  # The builder times its kernels on the GPU.
        experts = family.load_experts(name, torch.device("cpu"), choose_dtype(options.precision, device))
        tokens = variant.cost.chunk_tokens(settings)
        builder = Builder(experts[0].config, -(-tokens // options.gpus))
        for index, expert in enumerate(experts):
            engines = Engines.of(expert, (variant.fingerprint, index), options.precision, device, options.engine_dir)
            count = len(engines.missing(expert.config.layers))
            builds = build_missing(expert, engines, builder, peaks[index] if peaks else None)
            for _ in tqdm(builds, name, count, unit="engine"):
                pass
            click.echo(f"{name}, expert {index}: built {count} engines in {engines.folder}")
        del experts, expert  # before the next variant's are read
