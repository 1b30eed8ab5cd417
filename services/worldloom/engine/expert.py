"""One expert's weights, and the token-wise work before and after its blocks. Methods take leading batch dimensions."""

import math
from typing import Self

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from worldloom.engine.block import Block
from worldloom.engine.config import PATCH, ExpertConfig


class Expert(nn.Module):
    """Owns the weights of one Wan transformer. A family's subclass adds those that read actions and memory."""

    def __init__(self, config: ExpertConfig) -> None:
        super().__init__()
        self.config = config
        dim = config.dim
        self.patch_embedding = nn.Linear(config.in_channels * PATCH**2, dim)
        self.text_embedding = nn.Sequential(
            nn.Linear(config.text_dim, dim), nn.GELU(approximate="tanh"), nn.Linear(dim, dim)
        )
        self.time_embedding = nn.Sequential(nn.Linear(config.freq_dim, dim), nn.SiLU(), nn.Linear(dim, dim))
        self.time_projection = nn.Sequential(nn.SiLU(), nn.Linear(dim, 6 * dim))
        self.add_conditioning()
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.head = OutputHead(config)

    def add_conditioning(self) -> None:
        """Make the family's own layers."""

    @property
    def dtype(self) -> torch.dtype:
        return self.patch_embedding.weight.dtype

    @property
    def device(self) -> torch.device:
        return self.patch_embedding.weight.device

    def cast(self, dtype: torch.dtype) -> Self:
        """Change the dtype of the weights. The head stays in float32, without being rounded on the way."""
        for module in self.children():
            if module is not self.head:
                module.to(dtype)
        return self

    def patch(self, video: Tensor) -> Tensor:
        """Turn (..., channel, time, row, column) into (..., tokens, dim), ordered by frame, row and column."""
        patches = rearrange(video, "... c t (h dy) (w dx) -> ... (t h w) (c dy dx)", dy=PATCH, dx=PATCH)
        return self.patch_embedding(patches.to(self.dtype)).float()

    def time(self, timestep: Tensor, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
        """The head's conditioning (..., dim) and the blocks' modulation (..., 6, dim), computed in `dtype`."""
        pairs = self.config.freq_dim // 2
        exponents = torch.arange(pairs, dtype=torch.float64, device=timestep.device) / pairs
        phase = timestep.double()[..., None] * 10000.0**-exponents

        def run(layers: nn.Sequential, x: Tensor) -> Tensor:
            for layer in layers:
                linear = isinstance(layer, nn.Linear)
                x = F.linear(x, layer.weight.to(dtype), layer.bias.to(dtype)) if linear else layer(x)  # type: ignore[arg-type]
            return x

        tau = run(self.time_embedding, torch.cat([phase.cos(), phase.sin()], -1).to(dtype))
        return tau.float(), run(self.time_projection, tau).float().unflatten(-1, (6, -1))

    def text(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """A prompt's rows (n, text_dim) as cross-attention reads them, and the bias of their logits.

        The padding rows are all alike, so one stands for them, with the logarithm of their number as its bias.
        """
        bias = torch.zeros(len(embedding), device=self.device)
        if (padding := self.config.text_len - len(embedding)) > 0:
            embedding, bias = F.pad(embedding, (0, 0, 0, 1)), F.pad(bias, (0, 1), value=math.log(padding))
        return self.text_embedding(embedding.to(self.dtype)), bias.to(self.dtype)


class OutputHead(nn.Module):
    """Turns the final token states back into latents."""

    def __init__(self, config: ExpertConfig) -> None:
        super().__init__()
        self.config = config
        self.modulation = nn.Parameter(nn.init.normal_(torch.empty(2, config.dim), std=config.dim**-0.5))
        count = 2 if config.predicts == "displacement" else 1
        self.outputs = nn.ModuleList(nn.Linear(config.dim, config.channels * PATCH**2) for _ in range(count))

    def forward(self, x: Tensor, tau: Tensor, rows: int, columns: int, output: int = 0) -> Tensor:
        """Tokens on a grid of rows by columns to latents (..., channel, time, row, column)."""
        shift, scale = self.modulation
        u = F.layer_norm(x, x.shape[-1:], eps=self.config.eps) * (1 + tau + scale) + (tau + shift)
        pattern = "... (t h w) (dy dx c) -> ... c t (h dy) (w dx)"
        return rearrange(self.outputs[output](u), pattern, h=rows, w=columns, dy=PATCH, dx=PATCH)
