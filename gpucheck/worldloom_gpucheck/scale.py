"""The sizes at which the checks run."""

import dataclasses
from dataclasses import dataclass

import torch

from worldloom.engine.config import ExpertConfig
from worldloom.families.abot import family as abot
from worldloom.families.abot.expert import AdapterConfig
from worldloom.families.worldplay2.family import DEFAULTS
from worldloom.families.worldplay2.memory import COST
from worldloom.world.settings import Settings


@dataclass(frozen=True)
class Scale:
    """The defaults are WorldPlay2-Fast's and ABot-World's."""

    device: torch.device
    config: ExpertConfig = dataclasses.field(default_factory=lambda: ExpertConfig(predicts="displacement"))
    settings: Settings = DEFAULTS["fast"]
    vae_width: int = 96
    attention_chunks: tuple[int, ...] = (1, 64, 256)  # of memory
    expert_chunks: tuple[int, ...] = (1, 64)
    rounds: int = 5  # of each race
    abot_config: ExpertConfig = dataclasses.field(default_factory=AdapterConfig)
    abot_settings: Settings = abot.DEFAULTS
    tiny_widths: tuple[int, ...] = (256, 128, 64, 64)

    @property
    def chunk_tokens(self) -> int:
        return COST.chunk_tokens(self.settings)

    def cache_tokens(self, chunks: int) -> int:
        return COST.cache_tokens(dataclasses.replace(self.settings, memory_budget=chunks))
