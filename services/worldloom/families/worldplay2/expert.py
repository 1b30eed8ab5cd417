"""An expert with WorldPlay2's own layers, which read actions and compress the memory, and the tokens that it makes."""

import torch
from torch import Tensor, nn

from worldloom.engine.config import PATCH
from worldloom.engine.expert import Expert
from worldloom.engine.rope import rotation
from worldloom.engine.tokens import Tokens
from worldloom.families.worldplay2.compressor import Compressor


class MemoryExpert(Expert):
    """Owns all the weights of one transformer, its memory compressor included."""

    # At rest, a latent cell ends each chunk as it began unless it changes by this much, so small errors cannot add up.
    hold = 0.0

    def add_conditioning(self) -> None:
        config, dim, (narrow, wide) = self.config, self.config.dim, self.config.action_widths
        self.action_in_cont = nn.Sequential(
            nn.Linear(2, narrow), nn.SiLU(), nn.Linear(narrow, wide), nn.SiLU(), nn.Linear(wide, dim)
        )
        self.action_in_disc = nn.ModuleList(nn.Embedding(choices, dim) for choices in (3, 3, 2, 2))
        self.memory_compress = Compressor(config)

    def history(self, low_res: Tensor, features: Tensor) -> Tensor:
        """Memory tokens, from the low-resolution latents joined to their y and the compressor's features."""
        return self.patch(low_res) + self.memory_compress.output_layer(features.to(self.dtype))

    def action(self, rows: Tensor) -> Tensor:
        """Action rows (..., 6) to vectors (..., dim)."""
        vector = self.action_in_cont(rows[..., :2].to(self.dtype))
        for column, (table, offset) in enumerate(zip(self.action_in_disc, (1, 1, 0, 0), strict=True), start=2):
            vector = vector + table((rows[..., column].long() + offset).clamp(0, 1 + offset))
        return vector


def frame_tokens(expert: MemoryExpert, video: Tensor, action_rows: Tensor, start: int) -> Tokens:
    """Full-resolution frames (latent and y), the first of them at time `start`."""
    return _placed(expert, expert.patch(video), video, action_rows, start, 1)


def history_tokens(expert: MemoryExpert, low_res: Tensor, features: Tensor, action_rows: Tensor, start: int) -> Tokens:
    """A chunk's memory tokens, which take the time and the action of every second frame."""
    return _placed(expert, expert.history(low_res, features), low_res, action_rows[::2], start, 2)


def _placed(expert: MemoryExpert, x: Tensor, video: Tensor, action_rows: Tensor, start: int, step: int) -> Tokens:
    frames, rows, columns = video.shape[1], video.shape[2] // PATCH, video.shape[3] // PATCH
    index = torch.arange(frames, device=x.device)
    cos, sin = rotation(expert.config, start + step * index, rows, columns)
    return Tokens(x, cos, sin, expert.action(action_rows), index[:, None].expand(-1, rows * columns).flatten())
