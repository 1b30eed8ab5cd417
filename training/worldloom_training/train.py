"""Training pocket from nothing, or further, for a given time."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch

from worldloom.families.pocket.autoencoder import LATENT_SCALE
from worldloom.families.pocket.folder import AUTOENCODER, EXPERT, FORMAT, MARKER, Marker, WeightsFolder
from worldloom.world.errors import InputError
from worldloom_training import team
from worldloom_training.fit_autoencoder import fit_autoencoder
from worldloom_training.fit_transformer import fit_foundation, fit_student
from worldloom_training.forcing import fit_by_forcing
from worldloom_training.recipe import Recipe, Share
from worldloom_training.run import TrainingRun
from worldloom_training.sound.fit import fit_sound

HOLD = LATENT_SCALE / 3
RANK_SEEDS = 1_000_003  # apart, so that the next --seed repeats no other rank's episodes


def _fit_sound(run: TrainingRun, phase: Share, deadline: float) -> None:
    if team.leads():
        fit_sound(run.folder.path, max(0, deadline - time.monotonic()), run.device, torch.initial_seed())


PHASES: dict[str, Callable[[TrainingRun, Any, float], None]] = {
    "autoencoder": fit_autoencoder,
    "foundation": fit_foundation,
    "transformer": fit_student,
    "forcing": fit_by_forcing,
    "sound": _fit_sound,
}


def train_pocket(
    out: Path, recipe: Recipe, parts: Sequence[str], device: torch.device, seed: int, origin: Path | None = None
) -> None:
    """Weights already in `out` are trained further, and those that it lacks start as `origin`'s.

    No `parts` means all that the recipe has. Its time includes making the data.
    """
    deadline = time.monotonic()
    phases = _chosen(recipe, parts)
    with team.joined(device) as device:
        run = TrainingRun(out, recipe, device, WeightsFolder(origin) if origin else None)
        _check_needs(run, list(phases))
        team.wait()
        if team.leads() and (origin or list(phases) != ["sound"]):
            _prepare(run, list(phases))
        torch.manual_seed((seed + RANK_SEEDS * team.rank()) % 2**31 if team.rank() else seed)
        if device.type == "cuda":
            torch.set_float32_matmul_precision("high")
            torch.backends.cuda.enable_cudnn_sdp(False)
        for name, phase in phases.items():
            team.wait()  # for the leader's files
            deadline += 60 * recipe.minutes * phase.share / sum(each.share for each in phases.values())
            PHASES[name](run, phase, deadline)


def _chosen(recipe: Recipe, parts: Sequence[str]) -> dict[str, Any]:
    phases = {name: phase for name, phase in msgspec.structs.asdict(recipe.phases).items() if phase}
    if missing := [part for part in parts if part not in phases] or ([] if phases else ["transformer"]):
        raise InputError(f"the config has no table [phases.{missing[0]}]; add one, or choose another --config")
    return {name: phase for name, phase in phases.items() if name in parts or not parts}


def _check_needs(run: TrainingRun, parts: Sequence[str]) -> None:
    """What a later phase would lack, or find damaged, should fail now."""
    out, origin = run.folder, run.origin
    for folder in (out, run.foundation):
        if folder.has(MARKER):
            folder.marker()
    if out.has(MARKER) and out.marker().kind == "foundation":
        raise InputError(f"{out.path} is a foundation; to train it, give the folder above it as --out")
    if origin:
        fingerprint = origin.fingerprint()
        if out.has(MARKER) and fingerprint not in out.marker().ancestors:
            raise InputError(f"{out.path} holds other weights than --from; choose a new --out, or leave out --from")
    if set(parts) - {"sound"} and not ("autoencoder" in parts or origin or out.has(AUTOENCODER)):
        raise InputError(f"{out.path} has no autoencoder yet, and the transformer learns its latents; train both parts")
    if "forcing" in parts:
        if not ("foundation" in parts or run.foundation.has(EXPERT)):
            raise InputError(f"{out.path} has no foundation yet, which is the teacher in forcing; train that too")
        if not ("transformer" in parts or origin or out.has(EXPERT)):
            raise InputError(f"{out.path} has no transformer yet, which forcing starts from; train that too")


def _prepare(run: TrainingRun, parts: Sequence[str]) -> None:
    """Start the folder, and note the weights that it descends from."""
    out, origin = run.folder, run.origin
    marker = Marker(FORMAT, run.recipe.sizes.config(), hold=HOLD)
    if out.has(MARKER):
        marker = out.marker()
    elif origin:
        marker = origin.marker()
    parent = out if out.has(EXPERT) else origin
    ancestors = marker.ancestors | ({parent.fingerprint(): parent.meaning()} if parent else {})
    out.save_marker(marker, kind="student", ancestors=ancestors)
    if origin:
        # The student is left out if it is to be derived from a foundation, in this run or a later one.
        derived = "transformer" in parts or ("foundation" in parts and "forcing" not in parts)
        for path in sorted(origin.path.glob("*.safetensors")):
            if not out.has(path.name) and not (path.name == EXPERT and derived):
                out.copy_from(origin, path.name)
