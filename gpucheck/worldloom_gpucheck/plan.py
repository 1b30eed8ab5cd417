"""The checks, and what each must show."""

import dataclasses
import functools
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from worldloom.engine.trials import relative_error
from worldloom.stage_options import StageOptions
from worldloom.stages.tensors import unpack
from worldloom_gpucheck.chunk import check_chunk
from worldloom_gpucheck.engines import check_engines
from worldloom_gpucheck.kernels import BACKENDS, check_attention_speed, check_references
from worldloom_gpucheck.runner import Check, Failure
from worldloom_gpucheck.scale import Scale
from worldloom_gpucheck.vae import check_vae
from worldloom_gpucheck.vectors import check_vectors

KERNEL_TOLERANCE = 1e-2
BF16_TOLERANCE = 3e-2


class Row(NamedTuple):
    """One line of the report: what a check found, and whether that meets its target."""

    check: str
    result: str
    target: str = ""
    met: bool | None = None  # None for a figure that has no target


class Setup(NamedTuple):
    """One way to run the denoiser, with the speed-up that it should give."""

    options: StageOptions
    speed_up: float | None = None  # over the plain chunk


def _options(backend: str, attention: str, precision: str = "bfloat16", cache: str = "auto") -> StageOptions:
    return StageOptions(backend=backend, attention=attention, precision=precision, cache_precision=cache)


PLAIN = "chunk, plain"
CHUNKS = {
    PLAIN: Setup(_options("torch", "library")),
    "chunk, not compiled, cuDNN": Setup(_options("torch", "cudnn")),
    "chunk, tuned, bf16": Setup(_options("compile", "auto"), 1.5),
    "chunk, tuned, bf16, CUDA graphs": Setup(dataclasses.replace(_options("compile", "auto"), cuda_graphs=True)),
    "chunk, tuned, FP8": Setup(_options("compile", "auto", "fp8")),
    "chunk, tuned, all FP8": Setup(_options("compile", "auto", "fp8-all"), 2.0),
    "chunk, tuned, all FP8 with an FP8 cache": Setup(_options("compile", "auto", "fp8-all", "fp8")),
}
# FP8 is a different function, so its distance from the vectors is a figure and not a check.
VECTORS = {
    "vectors, float32, plain": "--precision float32 --backend torch --attention library",
    "vectors, float32, kernels": "--precision float32 --backend torch --attention kernel",
    "vectors, bf16, plain": "--precision bfloat16 --vae-precision float32 --backend torch --attention library",
    "vectors, bf16, tuned": "--precision bfloat16 --backend compile --attention kernel",
    "vectors, FP8 cache": "--precision bfloat16 --cache-precision fp8 --backend torch --attention kernel",
    "vectors, FP8 products": "--precision fp8 --backend torch --attention kernel",
    "vectors, all FP8 products": "--precision fp8-all --backend torch --attention kernel",
}


def checks(scale: Scale, verify_flags: Sequence[str], profiles: Path | None = None) -> dict[str, Check]:
    def profile(name: str) -> Path | None:
        return profiles and profiles / name.replace(",", "").replace(" ", "-")

    found: dict[str, Check] = {"kernels": functools.partial(check_references, scale)}
    for name, flags in VECTORS.items():
        found[name] = functools.partial(check_vectors, [*verify_flags, "--device", str(scale.device), *flags.split()])
    found["attention"] = functools.partial(check_attention_speed, scale)
    found["VAE"] = functools.partial(check_vae, scale, profile("vae.txt"))
    for name, setup in CHUNKS.items():
        found[name] = functools.partial(check_chunk, scale, setup.options, profile(name) if setup.speed_up else None)
    if importlib.util.find_spec("tensorrt"):
        found["TensorRT"] = functools.partial(check_engines, scale, _options("compile", "kernel"))
    return found


def rows(scale: Scale, outcomes: Mapping[str, dict[str, Any] | Failure]) -> Iterator[Row]:
    for name, outcome in outcomes.items():
        if isinstance(outcome, Failure):
            yield Row(name, outcome.reason, "runs", False)
        elif name == "kernels":
            for kernel, error in outcome.items():
                yield _error_row(f"{kernel}, against its reference", error, KERNEL_TOLERANCE)
        elif name in VECTORS:
            yield _vectors_row(name, outcome)
        elif name == "attention":
            for chunks, times in outcome.items():
                yield from _attention_rows(scale, int(chunks), times)
        elif name == "VAE":
            plain, tuned = outcome["seconds"]["plain"], outcome["seconds"]["tuned"]
            yield Row("VAE, one chunk", f"{tuned:.3f} s, {plain / tuned:.2f}× float32 ({plain:.3f} s)")
            yield _error_row("VAE, against float32", outcome["error"], BF16_TOLERANCE)
        elif name == "TensorRT":
            yield Row("TensorRT, two blocks", f"{outcome['speed_up']:.2f}× torch.compile")
            yield _error_row("TensorRT, against torch.compile", outcome["error"], BF16_TOLERANCE)
        else:
            plain_chunk = outcomes.get(PLAIN)
            yield from _chunk_rows(name, outcome, plain_chunk if isinstance(plain_chunk, dict) else None)


def _error_row(name: str, error: float, tolerance: float | None) -> Row:
    if tolerance is None:
        return Row(name, f"error {error:.1e}")
    return Row(name, f"error {error:.1e}", f"≤ {tolerance:g}", error <= tolerance)


def _vectors_row(name: str, outcome: dict[str, Any]) -> Row:
    if "FP8" in name:
        return _error_row(name, outcome["error"], None)
    result = f"{outcome['matched']} of {outcome['rollouts']} match, error {outcome['error']:.1e}"
    return Row(name, result, "all match", outcome["matched"] == outcome["rollouts"])


def _attention_rows(scale: Scale, chunks: int, times: dict[str, float]) -> Iterator[Row]:
    operations = 4 * scale.chunk_tokens * (scale.chunk_tokens + scale.cache_tokens(chunks)) * scale.config.dim
    rival = min(BACKENDS.keys() & times, key=times.__getitem__)
    for ours, label, target in (("ours", "attention", "≥ 1×"), ("ours, FP8 cache", "attention, FP8 cache", "")):
        speed_up = times[rival] / times[ours]
        result = (
            f"{times[ours] * 1e3:.2f} ms, {operations / times[ours] / 1e12:.0f} TFLOP/s, "
            f"{speed_up:.2f}× concatenation and {rival} ({times[rival] * 1e3:.2f} ms)"
        )
        yield Row(f"{label}, {chunks} remembered", result, target, speed_up >= 1 if target else None)


def _chunk_rows(name: str, outcome: dict[str, Any], plain: dict[str, Any] | None) -> Iterator[Row]:
    options, target = CHUNKS[name]
    for chunks, time in outcome["seconds"].items():
        row = Row(f"{name}, {chunks} remembered", f"{time:.3f} s")
        if plain and name != PLAIN:
            speed_up = plain["seconds"][chunks] / time
            picked = f", picked {outcome['attention']}" if options.attention == "auto" else ""
            row = row._replace(result=f"{row.result}, {speed_up:.2f}× plain{picked}")
            row = row._replace(target=f"≥ {target:g}×", met=speed_up >= target) if target else row
        yield row
    if plain and name != PLAIN:
        ours, theirs = (unpack("", o["latents"], o["latents"].shape, torch.device("cpu")) for o in (outcome, plain))
        tolerance = BF16_TOLERANCE if options.precision == "bfloat16" else None
        yield _error_row(f"{name}, against plain", relative_error(ours, theirs), tolerance)
    if (surprises := outcome["surprises"]) or target:
        result = surprises[0] if surprises else "nothing"
        yield Row(f"{name}, compiled or fell back in play", result, "nothing", not surprises)
