"""Networks with the same random weights each time, for measuring speed at any size."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

from worldloom.engine.meta import without_weights

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def with_random_weights(build: Callable[[], ModuleT], count: int, device: torch.device) -> tuple[ModuleT, ...]:
    with without_weights():
        networks = tuple(build() for _ in range(count))
    generator = torch.Generator(device).manual_seed(0)
    for name, weight in nn.ModuleList(networks).requires_grad_(False).to_empty(device=device).named_parameters():
        fill_randomly(name, weight, generator)
    return networks


def fill_randomly(name: str, weight: Tensor, generator: torch.Generator) -> Tensor:
    """At a scale that keeps activations near one. A GPU multiplies zeros faster than real values."""
    is_gain = name.endswith("gamma") or (weight.ndim == 1 and not name.endswith("bias"))
    spread = 0.02 if is_gain or weight.ndim == 1 else weight[0].numel() ** -0.5
    return weight.normal_(float(is_gain), spread, generator=generator)
