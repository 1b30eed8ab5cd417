"""What a model gives the stages. Each stage loads only its own part."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from worldloom.engine.config import ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.model.autoencoder import Autoencoder
from worldloom.world.spec import ModelSpec


class TextEncoder(Protocol):
    def encode(self, text: str) -> Tensor:
        """(rows, text_dim), with from 1 to text_len rows and no padding."""


@runtime_checkable
class Tokenising(Protocol):
    """A text encoder whose model declares `prompt_tokens`."""

    def count_tokens(self, words: Sequence[str]) -> list[int]: ...

    def with_rebuilt_tokenizer(self) -> Any:
        """This encoder as a world that began in revision 0 reads with it: see world.prompt.CURRENT_REVISION."""


class ModelSource(Protocol):
    cpu_threads: int | None  # the most that one stage puts to good use, or None for all

    def describe(self) -> ModelSpec: ...

    def expert_config(self, variant: str) -> ExpertConfig:
        """Without reading the weights."""

    def load_text_encoder(self, device: torch.device, dtype: torch.dtype = torch.float32) -> TextEncoder: ...

    def load_autoencoder(self, device: torch.device) -> Autoencoder: ...

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[Expert, ...]:
        """The high-noise expert and the low-noise one, or one network that serves as both."""
