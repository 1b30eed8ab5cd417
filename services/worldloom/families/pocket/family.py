"""The pocket family: its settings, and its networks as they load from a folder."""

import dataclasses
import functools
from pathlib import Path
from typing import Self

import torch

from worldloom.engine.config import ExpertConfig
from worldloom.families.base import Encoder
from worldloom.families.pocket.autoencoder import PocketAutoencoder
from worldloom.families.pocket.folder import MARKER, WeightsFolder
from worldloom.families.pocket.text import PocketEncoder
from worldloom.families.pocket.world import (
    CHUNK_LENGTH,
    FIELD_OF_VIEW,
    HEIGHT,
    MAX_PITCH,
    PITCH_SPEED,
    WIDTH,
    YAW_SPEED,
)
from worldloom.families.worldplay2.architecture import ExpertFamily
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.samplers import FAST_SHIFT, FAST_SPANS
from worldloom.model.autoencoder import Autoencoder
from worldloom.stage_options import StageOptions
from worldloom.world.controls import ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

SHIPPED = Path(__file__).parent / "weights"
DEFAULTS = Settings(
    variant="fast",
    height=HEIGHT,
    width=WIDTH,
    chunk_length=CHUNK_LENGTH,
    sink=1,
    steps=len(FAST_SPANS),
    shift=FAST_SHIFT,
    yaw_speed=YAW_SPEED,
    pitch_speed=PITCH_SPEED,
    memory_budget=24,
)
FIXED = frozenset(
    ("height", "width", "chunk_length", "sink", "anchor", "steps", "shift", "guidance", "yaw_speed", "pitch_speed")
)
FOUNDATION_STEPS, FOUNDATION_SHIFT = 12, 5.0


class PocketFamily(ExpertFamily):
    """pocket's shipped weights, or a folder that `worldloom train` wrote. One expert serves at every noise level."""

    name, cpu_threads, experts = "pocket", 1, 1

    def __init__(self, folder: Path) -> None:
        self.folder = WeightsFolder(folder)
        self._config = functools.cache(self.folder.config)

    @classmethod
    def find(cls, options: StageOptions) -> Self | None:
        named_files = options.base_dir or options.high_noise_model or options.low_noise_model
        folder = SHIPPED if options.model == cls.name and not named_files else Path(options.model).expanduser()
        if not (folder / MARKER).is_file():
            return None
        if set(options.variant) - {"fast"}:
            raise InputError("pocket has only the variant 'fast'; the others need WorldPlay2's weights as --model")
        return cls(folder)

    @functools.cached_property
    def spec(self) -> ModelSpec:
        return ModelSpec(
            name="pocket",
            description="pocket runs on any CPU and knows one small world: a meadow in day, sunset, night, fog, rain "
            "or snow. Your picture dissolves into it, and it cannot draw characters. Real pictures need "
            "ABot-World or WorldPlay2.",
            variants=self._variants(),
            controls=ControlSpec(quantised_look=True, max_pitch=MAX_PITCH),
            field_of_view=FIELD_OF_VIEW,
            decoder_feedback=True,
            revisions="measured",
            sees_weather=True,
            sound_by_default=True,  # The sound model was trained on its world.
            replay_latent_frames=PocketAutoencoder.decoder_reach + 2 * PocketAutoencoder.encoder_reach,
        )

    def expert_config(self, variant: str) -> ExpertConfig:
        return self._config()

    def load_encoder(self, options: StageOptions, device: torch.device) -> Encoder:
        return PocketEncoder(self.load_autoencoder(device))

    def load_autoencoder(self, device: torch.device) -> Autoencoder:
        return PocketAutoencoder(self.folder.networks().to(device))

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[MemoryExpert, ...]:
        expert = self.folder.expert().to(device).cast(dtype).eval().requires_grad_(False)
        expert.hold = self.folder.marker().hold  # only in serving: training must see the errors
        return (expert,)

    def _variants(self) -> dict[str, Variant]:
        fingerprint = self.folder.fingerprint()
        if self.folder.marker().kind == "student":
            return {"fast": Variant(DEFAULTS, FIXED, fingerprint, self.folder.continues(), self.cost("fast"))}
        defaults = dataclasses.replace(DEFAULTS, steps=FOUNDATION_STEPS, shift=FOUNDATION_SHIFT)
        fixed = FIXED - {"steps", "shift"}
        return {
            name: Variant(dataclasses.replace(defaults, variant=name), fixed, fingerprint, cost=self.cost(name))
            for name in ("ar", "bi")
        }
