"""Which attention runs."""

import torch

from worldloom.model.attention import Attention
from worldloom.model.attention.library import LibraryAttention
from worldloom.model.config import ExpertConfig


def choose_attention(name: str, config: ExpertConfig, device: torch.device, dtype: torch.dtype) -> Attention:
    return LibraryAttention()
