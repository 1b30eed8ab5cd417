"""The checks, and what each must show."""

import dataclasses
import functools
import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from worldloom.stage_options import StageOptions
from worldloom_gpucheck.abot import check_abot_chunk
from worldloom_gpucheck.checkpoints import fast_manifest, write_random_checkpoint
from worldloom_gpucheck.chunk import check_chunk
from worldloom_gpucheck.engines import check_engines
from worldloom_gpucheck.kernels import check_attention_speed, check_references
from worldloom_gpucheck.runner import Check
from worldloom_gpucheck.scale import Scale
from worldloom_gpucheck.serving import Serving, check_serving
from worldloom_gpucheck.vae import check_vae
from worldloom_gpucheck.vectors import check_vectors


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
ABOT_PLAIN = "ABot-World chunk, plain"
# With the seconds that each may take.
ABOT_CHUNKS = {
    ABOT_PLAIN: (_options("torch", "library"), None),
    "ABot-World chunk, bf16": (_options("auto", "auto"), 0.45),
    "ABot-World chunk, bf16, CUDA graphs": (dataclasses.replace(_options("auto", "auto"), cuda_graphs=True), None),
    "ABot-World chunk, FP8": (_options("auto", "auto", "fp8"), 0.33),
}
SERVED_SECONDS = {"ABot-World served, bf16": 0.45, "ABot-World served, FP8": 0.33}
ABOT_VECTORS = {
    "ABot-World vectors, float32, plain": "--precision float32 --backend torch --attention library",
    "ABot-World vectors, float32, kernels": "--precision float32 --backend torch --attention kernel",
    "ABot-World vectors, bf16, tuned": "--precision bfloat16 --backend compile --attention kernel",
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


class Reference(NamedTuple):
    """A model's test checkpoint, and the folder of its vectors and manifests."""

    model: Path
    vectors: Path

    def manifest(self) -> dict[str, Any]:
        return json.loads((self.vectors / "manifest-full.json").read_bytes())


def checks(scale: Scale, worldplay2: Reference, abot: Reference, profiles: Path | None = None) -> dict[str, Check]:
    def profile(name: str) -> Path | None:
        return profiles and profiles / name.replace(",", "").replace(" ", "-")

    found: dict[str, Check] = {"kernels": functools.partial(check_references, scale)}
    for reference, table in ((worldplay2, VECTORS), (abot, ABOT_VECTORS)):
        where = ["--model", str(reference.model), "--vectors", str(reference.vectors), "--device", str(scale.device)]
        found |= {name: functools.partial(check_vectors, [*where, *flags.split()]) for name, flags in table.items()}
    found["attention"] = functools.partial(check_attention_speed, scale)
    found["VAE"] = functools.partial(check_vae, scale, profile("vae.txt"))
    for name, setup in CHUNKS.items():
        found[name] = functools.partial(check_chunk, scale, setup.options, profile(name) if setup.speed_up else None)
    if importlib.util.find_spec("tensorrt"):
        found["TensorRT"] = functools.partial(check_engines, scale, _options("compile", "kernel"))
    for name, (options, target) in ABOT_CHUNKS.items():
        found[name] = functools.partial(check_abot_chunk, scale, options, profile(name) if target else None)

    def folder(manifest: dict[str, Any], reference: Reference) -> Callable[[Path], None]:
        return functools.partial(write_random_checkpoint, manifest, reference.model, device=scale.device)

    # These come last, when the other checks have given back their memory.
    for name, serving in {
        "pocket served": Serving(None, {"bf16": ()}, 4, 24),
        "ABot-World served": Serving(folder(abot.manifest(), abot), {"bf16": (), "FP8": ("--precision", "fp8")}, 8, 12),
        "WorldPlay2 served": Serving(
            folder(fast_manifest(worldplay2.manifest()), worldplay2), {"all FP8": ("--precision", "fp8-all")}, 2, 4
        ),
    }.items():
        found[name] = functools.partial(check_serving, serving, scale.device)
    return found
