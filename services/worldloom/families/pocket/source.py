"""pocket as a model for the stages."""

import dataclasses
from pathlib import Path

import torch

from worldloom.engine.config import ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.families.base import TextEncoder
from worldloom.families.pocket.autoencoder import PocketAutoencoder
from worldloom.families.pocket.folder import WeightsFolder
from worldloom.families.pocket.text import PocketTextEncoder
from worldloom.families.pocket.world import CHUNK_LENGTH, HEIGHT, PITCH_SPEED, WIDTH, YAW_SPEED
from worldloom.families.worldplay2.samplers import FAST_SHIFT, FAST_SPANS
from worldloom.model.autoencoder import Autoencoder
from worldloom.world.controls import ControlSpec
from worldloom.world.memory import COST
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

SHIPPED = Path(__file__).parent / "weights"
DEFAULTS = Settings(
    variant="fast",
    height=HEIGHT,
    width=WIDTH,
    chunk_length=CHUNK_LENGTH,
    sink=1,
    anchor=1,
    steps=len(FAST_SPANS),
    shift=FAST_SHIFT,
    guidance=1.0,
    solver="unipc",
    negative_prompt="",
    yaw_speed=YAW_SPEED,
    pitch_speed=PITCH_SPEED,
    seed=42,
    fps=16,
    memory_budget=24,
)
FIXED = frozenset(
    ("height", "width", "chunk_length", "sink", "anchor", "steps", "shift", "guidance", "yaw_speed", "pitch_speed")
)
FOUNDATION_STEPS, FOUNDATION_SHIFT = 12, 5.0


class PocketSource:
    cpu_threads: int | None = 1

    def __init__(self, folder: Path) -> None:
        self.folder = WeightsFolder(folder)

    def describe(self) -> ModelSpec:
        return ModelSpec(
            name="pocket",
            description="A small model that runs on any CPU. It knows one small world; real pictures need WorldPlay2.",
            variants=self._variants(),
            controls=ControlSpec(quantised_look=True),
            decoder_feedback=True,
            sound_by_default=True,  # The sound model was trained on its world.
            replay_latent_frames=PocketAutoencoder.decoder_reach + 2 * PocketAutoencoder.encoder_reach,
            experts=1,
        )

    def expert_config(self, variant: str) -> ExpertConfig:
        return self.folder.config()

    def load_text_encoder(self, device: torch.device, dtype: torch.dtype = torch.float32) -> TextEncoder:
        return PocketTextEncoder()

    def load_autoencoder(self, device: torch.device) -> Autoencoder:
        return PocketAutoencoder(self.folder.networks().to(device))

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[Expert, ...]:
        expert = self.folder.expert().to(device).cast(dtype).eval().requires_grad_(False)
        expert.hold = self.folder.marker().hold  # only in serving: training must see the errors
        return (expert,)

    def _variants(self) -> dict[str, Variant]:
        fingerprint = self.folder.fingerprint()
        if self.folder.marker().kind == "student":
            return {
                "fast": Variant(
                    DEFAULTS, FIXED, fingerprint, self.folder.continues(), dataclasses.replace(COST, caches=1)
                )
            }
        defaults = dataclasses.replace(DEFAULTS, steps=FOUNDATION_STEPS, shift=FOUNDATION_SHIFT)
        return {
            name: Variant(
                dataclasses.replace(defaults, variant=name),
                FIXED - {"steps", "shift"},
                fingerprint,
                cost=dataclasses.replace(COST, caches=int(name == "ar")),
            )
            for name in ("ar", "bi")
        }
