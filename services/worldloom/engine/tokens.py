"""Runs of tokens with their positions and actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor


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


def joined(parts: Sequence[Tokens]) -> Tokens:
    if len(parts) == 1:
        return parts[0]
    frames, shifted = 0, []
    for part in parts:
        shifted.append(replace(part, action_index=part.action_index + frames))
        frames += len(part.actions)
    return Tokens(*(torch.cat(tensors) for tensors in zip(*(vars(part).values() for part in shifted), strict=True)))
