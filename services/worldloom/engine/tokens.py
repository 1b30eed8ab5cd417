"""Runs of tokens with their positions and actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from worldloom.engine.config import PATCH
from worldloom.engine.expert import Expert
from worldloom.engine.rope import rotation


@dataclass(frozen=True)
class Tokens:
    """A run of token states, with the rotary position and the action of each."""

    x: Tensor  # (tokens, dim)
    cos: Tensor
    sin: Tensor
    actions: Tensor  # (frames, dim)
    action_index: Tensor  # each token's frame

    def __len__(self) -> int:
        return len(self.x)


def frame_tokens(expert: Expert, video: Tensor, action_rows: Tensor, start: int) -> Tokens:
    """Full-resolution frames (latent and y), the first of them at time `start`."""
    return _placed(expert, expert.patch(video), video, action_rows, start, 1)


def history_tokens(expert: Expert, low_res: Tensor, features: Tensor, action_rows: Tensor, start: int) -> Tokens:
    """A chunk's memory tokens, which take the time and the action of every second frame."""
    return _placed(expert, expert.history(low_res, features), low_res, action_rows[::2], start, 2)


def _placed(expert: Expert, x: Tensor, video: Tensor, action_rows: Tensor, start: int, step: int) -> Tokens:
    frames, rows, columns = video.shape[1], video.shape[2] // PATCH, video.shape[3] // PATCH
    index = torch.arange(frames, device=x.device)
    cos, sin = rotation(expert.config, start + step * index, rows, columns)
    return Tokens(x, cos, sin, expert.action(action_rows), index[:, None].expand(-1, rows * columns).flatten())


def joined(parts: Sequence[Tokens]) -> Tokens:
    if len(parts) == 1:
        return parts[0]
    frames, shifted = 0, []
    for part in parts:
        shifted.append(replace(part, action_index=part.action_index + frames))
        frames += len(part.actions)
    return Tokens(*(torch.cat(tensors) for tensors in zip(*(vars(part).values() for part in shifted), strict=True)))
