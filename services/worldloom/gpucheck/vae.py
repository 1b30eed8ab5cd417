"""The Wan VAE with random weights: our fused one in bfloat16, against the library class."""

import copy
import functools
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from worldloom.contract.options import StageOptions
from worldloom.gpucheck.profile import write_profile
from worldloom.gpucheck.runner import Alone
from worldloom.gpucheck.scale import Scale, relative_error
from worldloom.model.autoencoder import StreamState
from worldloom.model.devices import seconds
from worldloom.model.pictures import quarter
from worldloom.model.wan_vae import WanVae
from worldloom.stage.loading import set_up_gpu
from worldloom.world.settings import PIXELS_PER_LATENT


def check_vae(scale: Scale, profile: Path | None, alone: Alone) -> dict[str, Any]:
    """The work of the decoder stage for one chunk, less the video encoder. Its low-resolution latents are
    compared, since they have been through both halves.
    """
    from diffusers import AutoencoderKLWan

    from worldloom.model.wan_vae_fused import FusedWanVae

    if scale.device.type == "cuda":
        set_up_gpu(StageOptions(), scale.device)
    torch.manual_seed(0)
    settings = scale.settings
    with torch.device(scale.device):
        library = AutoencoderKLWan(base_dim=scale.vae_width).eval().requires_grad_(False)
        grid = (settings.height // PIXELS_PER_LATENT, settings.width // PIXELS_PER_LATENT)
        latents = torch.randn(library.config.z_dim, settings.chunk_length, *grid)

    @torch.inference_mode()
    def chunk(vae: WanVae, decoder: StreamState, encoder: StreamState) -> Tensor:
        first = not decoder
        frames = torch.cat([vae.decode(latent, decoder) for latent in latents.split(1, 1)], 1)
        return vae.encode_chunk(quarter(frames)[:, ::2], encoder, first)

    plain = WanVae(library)
    works = {
        "tuned": functools.partial(chunk, FusedWanVae(copy.deepcopy(library), torch.bfloat16), {}, {}),
        "plain": functools.partial(chunk, plain, {}, {}),
        "autocast": torch.autocast(scale.device.type, torch.bfloat16)(functools.partial(chunk, plain, {}, {})),
    }
    works["tuned"]()
    torch.cuda.empty_cache()
    alone()
    works["plain"]()
    works["autocast"]()
    second = {name: work() for name, work in works.items()}
    errors = {name: relative_error(result, second["plain"]) for name, result in second.items()}
    if profile:
        write_profile(works["tuned"], scale.device, profile)
    return {"seconds": {name: seconds(work, scale.device) for name, work in works.items()}, "errors": errors}
