"""What every model with WorldPlay2's architecture has in common, whatever its sizes and its files."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence

import torch

from worldloom.engine.cache import PagePool
from worldloom.engine.config import MASK_CHANNELS, PATCH, ExpertConfig
from worldloom.engine.random_weights import with_random_weights
from worldloom.engine.transformer import Transformer
from worldloom.families.base import Decoder, Encoder, NeededChunks, Rollout, Shapes
from worldloom.families.wan.family import TransformerFamily
from worldloom.families.worldplay2.decoder import FeedbackDecoder
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.memory import COST, Memory, compressor_reach
from worldloom.families.worldplay2.rollout import ExpertRollout
from worldloom.model.autoencoder import Autoencoder
from worldloom.stage_options import StageOptions
from worldloom.world.cost import Cost
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant


class ExpertFamily(TransformerFamily):
    """One or two experts, a memory of compressed chunks, and a decoder that feeds low-resolution latents back."""

    memory_type = Memory
    expert_type = MemoryExpert
    experts = 2

    @abstractmethod
    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[MemoryExpert, ...]:
        """Load the high-noise expert and the low-noise one, or one network that serves as both."""

    def load_autoencoder(self, device: torch.device) -> Autoencoder:
        raise NotImplementedError

    def cost(self, variant: str) -> Cost:
        return dataclasses.replace(COST, caches=0 if variant == "bi" else self.experts)

    def shapes(self, settings: Settings) -> Shapes:
        config, length, grid = self.expert_config(settings.variant), settings.chunk_length, settings.grid
        y_channels, half, low = MASK_CHANNELS + config.channels, length // 2, (grid[0] // 4, grid[1] // 4)
        return Shapes(
            text=(range(1, config.text_len + 1), config.text_dim),
            image=((y_channels, range(1, length + 1), *grid), (y_channels, range(1, half + 1), *low)),
            latents=(config.channels, length, *grid),
            feedback=(config.channels, half, *low),
            features=(self.experts, half * low[0] * low[1] // PATCH**2, config.compressor_widths[-1]),
        )

    def plan_restore(self, settings: Settings, chunk: int, memory: Memory) -> NeededChunks:
        """Latents are needed for the sink, and for the run that the compressor still reads."""
        memory.check(chunk, settings.memory_budget)
        return NeededChunks((0, *range(max(0, chunk + 1 - compressor_reach(settings)), chunk)), memory.kept)

    def feature_reach(self, settings: Settings) -> int:
        return compressor_reach(settings)

    def memory_at_rest(self, settings: Settings, chunk: int) -> Memory:
        return Memory.at_rest(chunk, settings.memory_budget)

    def load_encoder(self, options: StageOptions, device: torch.device) -> Encoder:
        raise NotImplementedError

    def open_rollout(
        self,
        transformers: Sequence[Transformer],
        pool: PagePool,
        settings: Settings,
        negative_text: torch.Tensor | None,
        endless: bool,
    ) -> Rollout:
        return ExpertRollout(transformers, pool, settings, negative_text, endless)

    def plays_live(self, variant: str) -> bool:
        return variant == "fast"  # The others' chunks take minutes.

    def load_decoder(self, options: StageOptions, device: torch.device) -> Decoder:
        return FeedbackDecoder(self.load_autoencoder(device))


class RandomExperts(ExpertFamily):
    """Only a denoiser, with the same random weights each time, for measuring speed at any size."""

    def __init__(self, config: ExpertConfig, settings: Settings, experts: int = 2) -> None:
        self.config, self.settings, self.experts = config, settings, experts

    @property
    def spec(self) -> ModelSpec:
        variant = Variant(self.settings, frozenset(), "random", cost=self.cost(self.settings.variant))
        return ModelSpec("random", "Random weights.", {self.settings.variant: variant}, decoder_feedback=True)

    def expert_config(self, variant: str) -> ExpertConfig:
        return self.config

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[MemoryExpert, ...]:
        return with_random_weights(lambda: MemoryExpert(self.config).cast(dtype), self.experts, device)
