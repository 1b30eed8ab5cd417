"""The quickest form of a pretrained model's weights."""

import torch
from torch import Tensor, nn


def quickest_dtype(device: torch.device) -> torch.dtype:
    """Choose bfloat16 only where the hardware has instructions for it. Elsewhere it is many times slower."""
    native = device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32


def pack_linears(model: nn.Module) -> None:
    """Store bfloat16 matrices on a CPU in oneDNN's layout. Converting them for every token doubles the time."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child.weight.is_cpu and child.weight.dtype == torch.bfloat16:
                setattr(parent, name, _PackedLinear(child))


class _PackedLinear(nn.Module):
    """A linear layer with a packed weight. It calls oneDNN's operators as torch.compile does."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 16), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
