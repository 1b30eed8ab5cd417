"""ABot-World's transformer, with its action adapter, and how it loads from its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.engine.config import PATCH, ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.engine.meta import without_weights
from worldloom.families.abot.keys import KEYS
from worldloom.families.wan.checkpoint import read_sizes, wan_slots
from worldloom.families.wan.weights import Slots, Weights

CHANNELS_PER_KEY = 1024  # of the adapter's input in the file: four planes, each folded by 16 x 16
EDGE = 2  # tokens from an edge that the adapter's padding reaches
_PLANES = "act_control_adapter.conv.weight"
_OUR_NAMES = {"adapter.keys.": "act_control_adapter.conv.", "adapter.": "act_control_adapter.residual_blocks.0."}


@dataclass(frozen=True)
class AdapterConfig(ExpertConfig):
    """The defaults are ABot-World's."""

    dim: int = 3072
    ffn_dim: int = 14336
    heads: int = 24
    layers: int = 30
    channels: int = 48
    compressor_widths: tuple[int, ...] = ()
    action_widths: tuple[int, ...] = ()
    fp8_everywhere: ClassVar[bool] = True


class ActionAdapter(nn.Module):
    """Turns a frame's keys into what is added to each of its tokens.

    The published adapter convolves constant planes of the picture's size. That is one linear layer over the keys, and
    two convolutions whose result varies only near the edges.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.keys = nn.Linear(len(KEYS), dim)
        self.conv1, self.conv2 = (nn.Conv2d(dim, dim, 3, padding=1) for _ in range(2))

    def forward(self, keys: Tensor, rows: int, columns: int) -> Tensor:
        """Keys (frames, 8) to a map (frames, rows, columns, dim)."""
        small = [min(side, 2 * EDGE + 1) for side in (rows, columns)]
        u = self.keys(keys)[..., None, None].expand(-1, -1, *small).contiguous(memory_format=torch.channels_last)
        u = (u + self.conv2(F.relu(self.conv1(u)))).permute(0, 2, 3, 1)
        return u[:, _stretching(rows, u.device)[:, None], _stretching(columns, u.device)]


def _stretching(side: int, device: torch.device) -> Tensor:
    """For each row or column, the one of the small map that equals it."""
    index = torch.arange(side, device=device)
    return index if side <= 2 * EDGE else index.clamp(max=EDGE) + (index - (side - 1 - EDGE)).clamp(min=0)


class AdapterExpert(Expert):
    """Owns all the transformer's weights. Actions enter with the patches, so its blocks have no layers for them."""

    def add_conditioning(self) -> None:
        self.adapter = ActionAdapter(self.config.dim)


def read_config(path: Path, weights: Weights) -> ExpertConfig:
    return AdapterConfig(**read_sizes(path, weights))


def load_expert(weights: Weights, config: ExpertConfig, device: torch.device, dtype: torch.dtype) -> AdapterExpert:
    with without_weights():
        expert = AdapterExpert(config).cast(dtype).requires_grad_(False)
    weights.check(expert_slots(expert))  # before any memory is taken
    expert.to_empty(device=device).adapter.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights.copy_into(slots := expert_slots(expert))
    expert.adapter.keys.weight.copy_(slots[_PLANES][0].view(config.dim, len(KEYS), -1).sum(-1))
    return expert


def expert_slots(expert: AdapterExpert) -> Slots:
    slots = Slots()
    for name, parts in wan_slots(expert).items():
        ours = next((prefix for prefix in _OUR_NAMES if name.startswith(prefix)), None)
        slots[name.replace(ours, _OUR_NAMES[ours]) if ours else name] = parts
    slots[_PLANES] = (torch.empty(expert.config.dim, len(KEYS) * CHANNELS_PER_KEY, PATCH, PATCH, device=expert.device),)
    return slots | {f"head.head.{name}": (tensor,) for name, tensor in expert.head.outputs[0].named_parameters()}
