"""The Wan VAE with random weights: the library class in float32 against our fused one in bfloat16."""

import copy
import functools
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from worldloom.engine.devices import race
from worldloom.engine.trials import relative_error
from worldloom.families.worldplay2.decoder import FeedbackStream
from worldloom.model.tiny_decoder import WithTinyDecoder
from worldloom.model.wan_vae import WanVae
from worldloom.stage_options import StageOptions
from worldloom.stages.loading import set_up_gpu
from worldloom_gpucheck.abot import random_tiny_decoder
from worldloom_gpucheck.profile import write_profile
from worldloom_gpucheck.runner import Alone
from worldloom_gpucheck.scale import Scale


def check_vae(scale: Scale, profile: Path | None, alone: Alone) -> dict[str, Any]:
    """The work of the decoder stage for one chunk, up to the video encoder."""
    from diffusers import AutoencoderKLWan

    from worldloom.model.wan_vae_fused import FusedWanVae

    if scale.device.type == "cuda":
        set_up_gpu(StageOptions(), scale.device)
    torch.manual_seed(0)
    settings = scale.settings
    with torch.device(scale.device):
        library = AutoencoderKLWan(base_dim=scale.vae_width).eval().requires_grad_(False)
        latents = torch.randn(library.config.z_dim, settings.chunk_length, *settings.grid)
    vaes = {"plain": WanVae(library), "tuned": FusedWanVae(copy.deepcopy(library), torch.bfloat16)}

    @torch.inference_mode()
    def chunk(stream: FeedbackStream) -> tuple[Tensor, Tensor]:
        return torch.cat([stream.decode(latent) for latent in latents.split(1, 1)], 1), stream.feedback()

    works = {name: functools.partial(chunk, FeedbackStream(vae)) for name, vae in vaes.items()}
    light = WithTinyDecoder(vaes["tuned"], random_tiny_decoder(scale, library.config.z_dim, 1))
    works["tiny"] = functools.partial(chunk, FeedbackStream(light))
    works["tiny"]()
    works["tuned"]()
    torch.cuda.empty_cache()
    alone()
    works["plain"]()
    errors = list(map(relative_error, works["tuned"](), works["plain"]()))
    if profile:
        write_profile(works["tuned"], scale.device, profile)
    return {"seconds": race(works, scale.device, scale.rounds), "error": float(torch.tensor(errors).max())}
