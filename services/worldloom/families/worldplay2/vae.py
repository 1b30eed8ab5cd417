"""Loading the Wan VAE into diffusers' class."""

import re
from typing import Any

import torch
from diffusers import AutoencoderKLWan

from worldloom.families.worldplay2.weights import Slots, Weights
from worldloom.model.wan_vae import WanVae

# From diffusers' names to the file's, applied in order.
_RENAMES: tuple[tuple[str, Any], ...] = (
    (r"\.norm1\.", ".residual.0."),
    (r"\.conv1\.", ".residual.2."),
    (r"\.norm2\.", ".residual.3."),
    (r"\.conv2\.", ".residual.6."),
    (r"conv_shortcut", "shortcut"),
    (r"^quant_conv", "conv1"),
    (r"^post_quant_conv", "conv2"),
    (r"conv_in", "conv1"),
    (r"norm_out", "head.0"),
    (r"conv_out", "head.2"),
    (r"mid_block\.resnets\.(\d)", lambda match: f"middle.{2 * int(match[1])}"),
    (r"mid_block\.attentions\.0", "middle.1"),
    (r"down_blocks", "downsamples"),
    (r"up_blocks\.(\d)\.resnets\.(\d)", lambda match: f"upsamples.{4 * int(match[1]) + int(match[2])}"),
    (r"up_blocks\.(\d)\.upsamplers\.0", lambda match: f"upsamples.{4 * int(match[1]) + 3}"),
)


def empty_vae(base_width: int) -> Any:
    with torch.device("meta"):
        return AutoencoderKLWan(base_dim=base_width).eval().requires_grad_(False)


def vae_slots(vae: Any) -> Slots:
    slots = Slots()
    for name, tensor in vae.named_parameters():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        slots[name] = (tensor,)
    return slots


def load_vae(weights: Weights, device: torch.device) -> WanVae:
    vae = empty_vae(weights.shape("encoder.conv1.weight", 5)[0])
    weights.check(vae_slots(vae))
    weights.copy_into(vae_slots(vae.to_empty(device=device)))
    return WanVae(vae)
