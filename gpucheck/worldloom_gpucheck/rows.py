"""Each check's outcome as rows of the report, judged against its target."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from worldloom.engine.trials import relative_error
from worldloom.stage_options import StageOptions
from worldloom.stages.tensors import unpack
from worldloom_gpucheck.kernels import BACKENDS
from worldloom_gpucheck.plan import ABOT_CHUNKS, ABOT_PLAIN, ABOT_VECTORS, CHUNKS, PLAIN, SERVED_SECONDS, VECTORS
from worldloom_gpucheck.runner import Failure
from worldloom_gpucheck.scale import Scale

KERNEL_TOLERANCE = 1e-2
BF16_TOLERANCE = 3e-2


class Row(NamedTuple):
    """One line of the report: what a check found, and whether that meets its target."""

    check: str
    result: str
    target: str = ""
    met: bool | None = None  # None for a figure that has no target


def rows(scale: Scale, outcomes: Mapping[str, dict[str, Any] | Failure]) -> Iterator[Row]:
    for name, outcome in outcomes.items():
        if isinstance(outcome, Failure):
            yield Row(name, outcome.reason, "runs", False)
        elif name == "kernels":
            for kernel, error in outcome.items():
                yield _error_row(f"{kernel}, against its reference", error, KERNEL_TOLERANCE)
        elif name.endswith("served"):
            yield from (_served_row(f"{name}, {label}", figures) for label, figures in outcome.items())
        elif name in ABOT_CHUNKS:
            yield from _abot_rows(name, outcome, outcomes.get(ABOT_PLAIN))
        elif name in VECTORS | ABOT_VECTORS:
            yield _vectors_row(name, outcome)
        elif name == "attention":
            for chunks, times in outcome.items():
                yield from _attention_rows(scale, int(chunks), times)
        elif name == "VAE":
            plain, tuned = outcome["seconds"]["plain"], outcome["seconds"]["tuned"]
            yield Row("VAE, one chunk", f"{tuned:.3f} s, {plain / tuned:.2f}× float32 ({plain:.3f} s)")
            yield _error_row("VAE, against float32", outcome["error"], BF16_TOLERANCE)
            yield Row("VAE with the tiny decoder, one chunk", f"{outcome['seconds']['tiny']:.3f} s")
        elif name == "TensorRT":
            yield Row("TensorRT, two blocks", f"{outcome['speed_up']:.2f}× torch.compile")
            yield _error_row("TensorRT, against torch.compile", outcome["error"], BF16_TOLERANCE)
        else:
            yield from _chunk_rows(name, outcome, outcomes.get(PLAIN))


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


def _chunk_rows(name: str, outcome: dict[str, Any], plain: dict[str, Any] | Failure | None) -> Iterator[Row]:
    options, target = CHUNKS[name]
    for chunks, time in outcome["seconds"].items():
        row = Row(f"{name}, {chunks} remembered", f"{time:.3f} s")
        if isinstance(plain, dict) and name != PLAIN:
            speed_up = plain["seconds"][chunks] / time
            picked = f", picked {outcome['attention']}" if options.attention == "auto" else ""
            row = row._replace(result=f"{row.result}, {speed_up:.2f}× plain{picked}")
            row = row._replace(target=f"≥ {target:g}×", met=speed_up >= target) if target else row
        yield row
    yield from _soundness_rows(name, options, outcome, plain, bool(target))


def _abot_rows(name: str, outcome: dict[str, Any], plain: dict[str, Any] | Failure | None) -> Iterator[Row]:
    (options, target), times = ABOT_CHUNKS[name], outcome["seconds"]
    parts = ", ".join(f"{part} {time:.3f}" for part, time in times.items())
    picked = f"; picked {outcome['attention']}" if options.attention == "auto" else ""
    yield _time_row(name, f"{sum(times.values()):.3f} s: {parts}{picked}", sum(times.values()), target)
    yield from _soundness_rows(name, options, outcome, plain, bool(target))


def _served_row(name: str, figures: dict[str, float]) -> Row:
    result = (
        "{chunk:.3f} s a chunk, {fps:.1f} fps; action to frame {p50:.0f} ms at p50, {p95:.0f} at p95; "
        "restore {restore:.2f} s"
    )
    return _time_row(name, result.format_map(figures), figures["chunk"], SERVED_SECONDS.get(name))


def _time_row(name: str, result: str, time: float, target: float | None) -> Row:
    return Row(name, result, f"≤ {target:g} s", time <= target) if target else Row(name, result)


def _soundness_rows(
    name: str, options: StageOptions, outcome: dict[str, Any], plain: dict[str, Any] | Failure | None, tuned: bool
) -> Iterator[Row]:
    """Whether a timed chunk equals the plain one, and ran as it was meant to."""
    if isinstance(plain, dict) and outcome is not plain:
        ours, theirs = (unpack("", o["latents"], o["latents"].shape, torch.device("cpu")) for o in (outcome, plain))
        tolerance = BF16_TOLERANCE if options.precision == "bfloat16" else None
        yield _error_row(f"{name}, against plain", relative_error(ours, theirs), tolerance)
    if (surprises := outcome["surprises"]) or tuned:
        result = surprises[0] if surprises else "nothing"
        yield Row(f"{name}, compiled or fell back in play", result, "nothing", not surprises)
