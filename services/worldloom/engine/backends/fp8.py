"""Matrix products in FP8 (e4m3), with a scale for each output channel and one for each token.

A token's scale is taken from its own values as it passes. So there is no calibration, no outlier is clipped, and a
token's result does not depend on which others run with it, as a restore requires.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.engine.config import ExpertConfig
from worldloom.engine.devices import require
from worldloom.engine.expert import Expert
from worldloom_kernels.pages import FP8, FP8_MAX, stored_as

# The products of a block that run for every token. Those over the text and the actions are too small to matter.
TOKEN_WISE = (
    "self_attn.qkv", "self_attn.o", "cross_attn.q", "cross_attn.o", "action_from_x", "action_out", "ffn.0", "ffn.2",
)  # fmt: skip
# WorldPlay2's authors run only these in FP8, and only in blocks 4 to 35 of their 40.
QKV_AND_FFN = ("self_attn.qkv", "ffn.0", "ffn.2")
FP8_PRECISIONS = ("fp8", "fp8-all")


def token_wise(config: ExpertConfig) -> tuple[str, ...]:
    """Those of TOKEN_WISE that this model's blocks have."""
    return tuple(name for name in TOKEN_WISE if config.action_widths or not name.startswith("action"))


def fp8_products(precision: str, layer: int, config: ExpertConfig) -> tuple[str, ...]:
    """The products of one block that this value of --precision runs in FP8."""
    if precision == "fp8-all" or (precision == "fp8" and config.fp8_everywhere):
        return token_wise(config)
    margin = math.ceil(config.layers / 10)  # A model of another depth spares the same share of its blocks at each end.
    return QKV_AND_FFN if precision == "fp8" and margin <= layer < config.layers - margin else ()


def quantise_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    """FP8 rows, and the float32 scale (rows, 1) that restores each."""
    scale = x.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / FP8_MAX
    return stored_as(FP8, x.float() * scale.reciprocal()), scale


class Fp8Linear(nn.Module):
    """A linear layer with FP8 weights. On a CPU the same rounding is emulated in float32."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scale = quantise_rows(linear.weight.detach())
        self.weight, self.scale, self.bias = nn.Buffer(weight), nn.Buffer(scale.view(1, -1)), linear.bias
        self.one = nn.Buffer(scale.new_ones(()))

    def forward(self, x: Tensor) -> Tensor:
        rows, scale = quantise_rows(x)
        # The scales are applied afterwards, where the compiler folds them into the next pass over the result.
        if x.is_cuda:
            product = torch._scaled_mm(rows, self.weight.T, self.one, self.one, out_dtype=x.dtype, use_fast_accum=True)
        else:
            product = F.linear(rows.float(), self.weight.float())
        product = product * scale * self.scale
        return (product if self.bias is None else product + self.bias).to(x.dtype)


def quantise_expert(expert: Expert, precision: str) -> None:
    """Convert the products that `precision` names, in place, which halves the memory of their weights."""
    if precision not in FP8_PRECISIONS:
        return
    if expert.device.type == "cuda" and torch.cuda.get_device_capability(expert.device) < (8, 9):
        require(f"--precision {precision}", "this GPU has no FP8 units")
    if expert.config.dim % 16 or expert.config.ffn_dim % 16:
        require(f"--precision {precision}", "the model's widths are not multiples of 16")
    for layer, block in enumerate(expert.blocks):
        for name in fp8_products(precision, layer, expert.config):
            if isinstance(linear := block.get_submodule(name), nn.Linear):
                block.set_submodule(name, Fp8Linear(linear))
