"""Loading the VAEs of Wan2.1 and Wan2.2 into diffusers' class."""

import re
from typing import Any

import torch
from diffusers import AutoencoderKLWan

from worldloom.engine.meta import without_weights
from worldloom.families.wan.weights import Slots, Weights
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
    (r"down_blocks\.(\d)\.resnets", r"downsamples.\1.downsamples"),
    (r"down_blocks\.(\d)\.downsampler", r"downsamples.\1.downsamples.2"),
    (r"down_blocks", "downsamples"),
)
# Wan2.1's file numbers the decoder's layers in one run, and Wan2.2's by level.
_FLAT_LEVELS: tuple[tuple[str, Any], ...] = (
    (r"up_blocks\.(\d)\.resnets\.(\d)", lambda match: f"upsamples.{4 * int(match[1]) + int(match[2])}"),
    (r"up_blocks\.(\d)\.upsamplers\.0", lambda match: f"upsamples.{4 * int(match[1]) + 3}"),
)
_NESTED_LEVELS = (
    (r"up_blocks\.(\d)\.resnets", r"upsamples.\1.upsamples"),
    (r"up_blocks\.(\d)\.upsampler", r"upsamples.\1.upsamples.3"),
)


def empty_vae(base_width: int, **config: Any) -> Any:
    """`config` holds what differs from Wan2.1's."""
    with without_weights():
        return AutoencoderKLWan(base_dim=base_width, **config).eval().requires_grad_(False)


def vae_slots(vae: Any) -> Slots:
    slots = Slots()
    for name, tensor in vae.named_parameters():
        for pattern, replacement in (*_RENAMES, *(_NESTED_LEVELS if vae.config.is_residual else _FLAT_LEVELS)):
            name = re.sub(pattern, replacement, name)
        slots[name] = (tensor,)
    return slots


def load_vae(weights: Weights, device: torch.device, **config: Any) -> WanVae:
    vae = empty_vae(weights.shape("encoder.conv1.weight", 5)[0], **config)
    weights.check(vae_slots(vae))
    weights.copy_into(vae_slots(vae.to_empty(device=device)))
    return WanVae(vae)
