"""The Wan VAE for a GPU: channels last, with one kernel between convolutions where the library class runs a dozen.

The parts are swapped in place and keep the library's streaming arguments. Video is (1, channel, time, row, column).
"""

import copy
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from diffusers.models.autoencoders.autoencoder_kl_wan import WanResidualBlock, WanUpsample
from torch import Tensor, nn

from worldloom.engine.trials import fault_of
from worldloom.model.autoencoder import StreamState
from worldloom.model.wan_vae import WanVae
from worldloom_kernels import channels

PAST = 2  # frames that a causal convolution reads before its own
TOLERANCE = 0.1  # This catches a wrong kernel. Rounding to bfloat16 gives about 0.02.
TRIAL_GRID = (2, 3)  # of latents


class FusedWanVae(WanVae):
    """It takes over `vae`. Latents and frames are float32 at its edges, whatever the dtype within."""

    backend = "fused"

    def __init__(self, vae: Any, dtype: torch.dtype) -> None:
        self.dtype = dtype
        vae.encoder.to(dtype)
        vae.decoder.to(dtype)
        vae.post_quant_conv.register_forward_hook(lambda _conv, _inputs, latent: latent.to(dtype))
        _swap_parts(vae)
        super().__init__(vae)

    def decode(self, latent: Tensor, state: StreamState) -> Tensor:
        return super().decode(latent, state).float()

    def _run_layer(self, index: int, x: Tensor, state: StreamState) -> Tensor:
        return super()._run_layer(index, x.to(self.dtype), state)

    def _latent(self, x: Tensor) -> Tensor:
        return super()._latent(x.float())


@torch.inference_mode()
def fused_fault(plain: WanVae, dtype: torch.dtype) -> str | None:
    """What is wrong with a fused copy of this VAE on this machine, or None if it gives the same pictures."""

    def results() -> Iterator[tuple[Tensor, Tensor]]:
        fused = FusedWanVae(copy.deepcopy(plain.vae), dtype)
        latents = torch.randn(len(plain.mean), 2, *TRIAL_GRID, generator=torch.Generator().manual_seed(0))
        states: list[StreamState] = [{}, {}, {}, {}]
        for latent in latents.to(plain.mean.device).split(1, 1):  # A stream's first step differs from the later ones.
            frames = plain.decode(latent, states[0])
            yield fused.decode(latent, states[1]), frames
            yield fused.encode(frames, states[2]), plain.encode(frames, states[3])

    return fault_of(results, TOLERANCE)


def _swap_parts(vae: Any) -> None:
    for parent in list(vae.modules()):
        if isinstance(parent, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if isinstance(parent, nn.Conv2d) else torch.channels_last_3d
            parent.weight.data = parent.weight.data.contiguous(memory_format=layout)
        for name, child in parent.named_children():
            if isinstance(child, WanResidualBlock):
                setattr(parent, name, ResidualBlock(child))
            elif isinstance(child, WanUpsample):  # which goes through float32 for no gain
                setattr(parent, name, nn.Upsample(scale_factor=2.0))
    vae.decoder.norm_out, vae.decoder.nonlinearity = NormSilu(vae.decoder.norm_out.gamma), nn.Identity()


class NormSilu(nn.Module):
    """A channel norm and SiLU in one kernel."""

    def __init__(self, gain: nn.Parameter) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, video: Tensor) -> Tensor:
        cells = _cells(video)
        out = torch.empty_like(cells)
        channels.norm_silu(cells, None, self.gain.flatten(), out)
        return _video(out)


class ResidualBlock(nn.Module):
    """The library's residual block, with our kernels between its convolutions."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor, feat_cache: list[Any], feat_idx: list[int]) -> Tensor:
        block, cells, slot = self.block, _cells(x), feat_idx[0]
        feat_idx[0] += 2
        # Each convolution's bias is added by the kernel that follows it.
        inner, feat_cache[slot] = _convolve(cells, None, block.norm1, block.conv1, feat_cache[slot])
        out, feat_cache[slot + 1] = _convolve(inner, block.conv1.bias, block.norm2, block.conv2, feat_cache[slot + 1])
        if isinstance(block.conv_shortcut, nn.Conv3d):
            cells = F.linear(cells, block.conv_shortcut.weight.flatten(1), block.conv_shortcut.bias)
        channels.add(out, block.conv2.bias, cells)
        return _video(out)


def _convolve(cells: Tensor, bias: Tensor | None, norm: Any, conv: Any, past: Tensor | None) -> tuple[Tensor, Tensor]:
    """The convolution of the activated frames, less its bias, and the past that the next step needs."""
    window = cells.new_empty(PAST + len(cells), *cells.shape[1:])
    window[:PAST] = 0 if past is None else _cells(past)
    channels.norm_silu(cells, bias, norm.gamma.flatten(), window[PAST:])
    return _cells(F.conv3d(_video(window), conv.weight, padding=(0, 1, 1))), _video(window[-PAST:].clone())


def _cells(video: Tensor) -> Tensor:
    return video[0].movedim(0, -1).contiguous()


def _video(cells: Tensor) -> Tensor:
    return cells[None].movedim(-1, 1)
