"""What the phases of one run of `worldloom train` share: its folders, its config and its data."""

import functools
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from worldloom.families.pocket.folder import AUTOENCODER, EXPERT, Stint, WeightsFolder
from worldloom_training.dataset import Dataset, encode_episodes
from worldloom_training.episodes import training_episodes
from worldloom_training.forward import RunBlock, run_block, run_block_jointly
from worldloom_training.pictures import random_pictures
from worldloom_training.recipe import Recipe
from worldloom_training.renderer import Renderer


class TrainingRun:
    """Owns one run's weights folders, its renderer and its data."""

    def __init__(self, out: Path, recipe: Recipe, device: torch.device, origin: WeightsFolder | None = None) -> None:
        self.recipe, self.device, self.origin = recipe, device, origin
        # Each is a whole model, so that all three can be served and measured.
        self.folder, self.foundation, self.few_step = map(WeightsFolder, (out, out / "foundation", out / "few-step"))
        self.block, self.joint_block = self._compiled(run_block), self._compiled(run_block_jointly)

    @functools.cached_property
    def renderer(self) -> Renderer:
        return Renderer(random_pictures(self.recipe.pictures, self.device)).to(self.device)

    @functools.cached_property
    def dataset(self) -> Dataset:
        recipe, networks = self.recipe, self.folder.networks().to(self.device).eval()
        episodes = training_episodes(recipe.episodes, recipe.chunks, recipe.pictures)
        return encode_episodes(episodes, self.renderer, networks, recipe.frames_at_once)

    def has_transformer(self) -> bool:
        return any(folder and folder.has(EXPERT) for folder in (self.folder, self.foundation, self.origin))

    def saver(
        self, phase: str, folder: WeightsFolder, name: str, module: nn.Module, past: tuple[Stint, ...] | None = None
    ) -> Callable[[int], None]:
        """Saves the module, and adds this phase to the `past` training, which is by default the folder's."""
        marker, start = self.folder.marker(), time.monotonic()
        past = marker.training if past is None else past
        device = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"

        def save(steps: int) -> None:
            training = (*past, Stint(phase, round(time.monotonic() - start), steps, device))
            if folder is self.foundation:
                folder.copy_from(self.folder, AUTOENCODER)
                folder.save_marker(marker, training=training, kind="foundation", ancestors={})
            else:
                folder.save_marker(marker, training=training)
            folder.save(name, module)

        return save

    def _compiled(self, function: RunBlock) -> RunBlock:
        return torch.compile(function, dynamic=False) if self.recipe.compile else function
