"""A family whose denoiser is a Wan transformer, and so gets the engine's attention, back ends, FP8 and ranks."""

from abc import abstractmethod
from collections.abc import Sequence

import torch

from worldloom.engine.cache import PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.engine.transformer import Transformer
from worldloom.families.base import Denoiser, Family, Rollout
from worldloom.families.wan.loading import load_denoiser
from worldloom.stage_options import StageOptions
from worldloom.world.settings import Settings


class TransformerFamily(Family):
    """A subclass gives its experts and its rollout. This class loads them, and sizes their cache for the device."""

    split_stages: tuple[str, ...] = ("denoiser",)
    expert_type: type[Expert]
    experts = 1  # of each variant
    # An estimate of one decoder stream's state and activations, since a decoder may share the denoiser's card.
    decoder_bytes_per_pixel = 16 * 2**10

    @abstractmethod
    def expert_config(self, variant: str) -> ExpertConfig:
        """The experts' sizes, found without reading their weights."""

    @abstractmethod
    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[Expert, ...]:
        """Load the variant's experts, from the one for the most noise on."""

    @abstractmethod
    def open_rollout(
        self,
        transformers: Sequence[Transformer],
        pool: PagePool,
        settings: Settings,
        negative_text: torch.Tensor | None,
        endless: bool,
    ) -> Rollout:
        """As Denoiser.open, with a transformer for each of the variant's experts."""

    def plays_live(self, variant: str) -> bool:
        """Whether the variant is quick enough to be worth a warm-up and CUDA graphs."""
        return True

    def load_denoiser(self, options: StageOptions, device: torch.device) -> Denoiser:
        return load_denoiser(self, options, device)
