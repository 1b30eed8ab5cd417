"""Training pocket from nothing, or further, for a given time."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch

from worldloom.model.pocket.folder import AUTOENCODER, MARKER, WeightsFolder
from worldloom.training.fit_autoencoder import fit_autoencoder
from worldloom.training.fit_transformer import fit_transformer
from worldloom.training.pictures import random_pictures
from worldloom.training.recipe import CPU_RECIPE, GPU_RECIPE, Recipe
from worldloom.training.renderer import Renderer
from worldloom.world.errors import InputError

# In order, each with its share of the time.
PARTS = {"autoencoder": (fit_autoencoder, 1), "transformer": (fit_transformer, 4)}


def train_pocket(
    out: Path, seconds: float, parts: Sequence[str], device: torch.device, seed: int, recipe: Recipe | None = None
) -> None:
    """Weights already in `out` are trained further. The time includes making the data."""
    deadline = time.monotonic()
    folder = WeightsFolder(out)
    if "autoencoder" not in parts and not folder.has(AUTOENCODER):
        raise InputError(f"{out} has no autoencoder yet, and the transformer learns its latents; train both parts")
    recipe = recipe or (GPU_RECIPE if device.type == "cuda" else CPU_RECIPE)
    if not folder.has(MARKER):
        folder.save_config(recipe.expert)
    folder.config()  # A damaged marker should fail now, and not after the first part.
    torch.manual_seed(seed)
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
        torch.backends.cuda.enable_cudnn_sdp(False)
    renderer = Renderer(random_pictures(recipe.pictures, device)).to(device)
    chosen = [part for name, part in PARTS.items() if name in parts]
    for fit, share in chosen:
        deadline += seconds * share / sum(share for _, share in chosen)
        fit(folder, renderer, recipe, deadline)
