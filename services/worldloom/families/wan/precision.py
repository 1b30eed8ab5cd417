"""Where and in which number format the text encoder and the decoders run."""

import logging

import torch

from worldloom.engine.devices import choose_dtype, kernel_obstacle, require
from worldloom.engine.parallel.ranks import Ranks
from worldloom.model.wan_vae import WanVae
from worldloom.stage_options import StageOptions

log = logging.getLogger(__name__)

TEXT_ENCODER_BYTES = 11_400_000_000  # umT5-XXL in bfloat16


def choose_tiny_dtype(options: StageOptions, device: torch.device) -> torch.dtype:
    """On a GPU it is float16, as the tiny decoder is published. bfloat16 has too few digits for 256 levels."""
    if options.vae_precision != "auto":
        return getattr(torch, options.vae_precision)
    return torch.float16 if device.type == "cuda" and options.precision != "float32" else torch.float32


def choose_text_dtype(options: StageOptions, device: torch.device) -> torch.dtype:
    """On a GPU it is the experts' dtype: a bfloat16 prompt alone takes float32 far past the vectors' tolerance."""
    return choose_dtype(options.precision, device) if device.type == "cuda" else torch.float32


def fused_if_it_works(autoencoder: WanVae, options: StageOptions, device: torch.device) -> WanVae:
    """Return the fused bfloat16 VAE if the options call for it and it matches the plain one on every rank."""
    asked = options.vae_precision == "bfloat16"
    by_default = options.vae_precision == "auto" and device.type == "cuda" and options.precision != "float32"
    if not (asked or by_default):
        return autoencoder
    if not (obstacle := kernel_obstacle(device)):
        from worldloom.model.wan_vae_fused import FusedWanVae, fused_fault

        obstacle = fused_fault(autoencoder, torch.bfloat16)
    # Ranks exchange rows of their activations, so they all need one dtype.
    if Ranks.current().least(int(not obstacle), device):
        return FusedWanVae(autoencoder.vae, torch.bfloat16)
    obstacle = obstacle or "another rank cannot run it"
    require("--vae-precision bfloat16", obstacle if asked else None)
    log.warning("the VAE runs in float32, which is slower, because the fused one cannot be used: %s", obstacle)
    return autoencoder
