"""The quickest form of a pretrained model's weights."""

import torch
from torch import Tensor, nn


def quickest_dtype(device: torch.device) -> torch.dtype:
    """Without the instructions for it, bfloat16 is many times slower than float32."""
    native = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def pack_linears(model: nn.Module) -> None:
    """On a CPU, oneDNN otherwise lays each bfloat16 matrix out anew for every token, which doubles the time."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child.weight.is_cpu and child.weight.dtype == torch.bfloat16:
                setattr(parent, name, _PackedLinear(child))


class _PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 16), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
