"""The causal VAEs of Wan2.1 and Wan2.2, streamed with explicit state."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn

from worldloom.model.autoencoder import Autoencoder, StreamState, grey_frames
from worldloom.world.geometry import WAN_GEOMETRY

CACHE_SLOTS = 64
# Wan2.2's VAE takes and gives its pixels in patches, with the column's offset before the row's.
_PIXELS, _PATCHES = "c t (h dy) (w dx)", "(c dx dy) t h w"


class EncoderLayer(NamedTuple):
    """One layer of the encoder, with what is needed to tell when its output becomes steady."""

    run: Callable[[Tensor, list[Any]], Tensor]  # with the layer's own cache
    reach: int = 0  # in frames of its input
    halves_time: bool = False


class WanVae(Autoencoder):
    """The Wan VAE behind the streaming interface. It owns the weights, and each stream owns its caches."""

    encoder_reach = 28
    decoder_reach = 40

    def __init__(self, vae: Any) -> None:
        """`vae` is diffusers' AutoencoderKLWan, whose own encode and decode would reset the stream."""
        self.vae = vae
        device = vae.quant_conv.weight.device
        self.mean = torch.tensor(vae.config.latents_mean, device=device).view(-1, 1, 1, 1)
        self.std = torch.tensor(vae.config.latents_std, device=device).view(-1, 1, 1, 1)
        self._patch = dict.fromkeys(("dy", "dx"), vae.config.patch_size or 1)
        self.layers = _encoder_layers(vae.encoder)

    def encode(self, frames: Tensor, state: StreamState) -> Tensor:
        x = rearrange(frames, f"{_PIXELS} -> {_PATCHES}", **self._patch)[None]
        for index in range(len(self.layers)):
            x = self._run_layer(index, x, state)
        return self._latent(x)

    def encode_still(self, image: Tensor) -> Iterator[Tensor]:
        """A layer's output stops changing once the image is beyond its reach, so each step starts further in."""
        state: StreamState = {}
        yield self.encode(image[:, None], state)
        steady_from = _steady_steps(self.layers)
        start, steady = 0, grey_frames(image)[None]
        for step in count(1):
            x = steady
            for index in range(start, len(self.layers)):
                x = self._run_layer(index, x, state)
                if step >= steady_from[index]:
                    start, steady = index + 1, x
                    del state[str(index)]
            yield self._latent(x)
            if start == len(self.layers):
                return

    def decode(self, latent: Tensor, state: StreamState) -> Tensor:
        first = not state
        cache = state.setdefault("decoder", [None] * CACHE_SLOTS)
        x = self.vae.post_quant_conv((latent * self.std + self.mean)[None])
        patches = self.vae.decoder(x, feat_cache=cache, feat_idx=[0], first_chunk=first)[0]
        return rearrange(patches, f"{_PATCHES} -> {_PIXELS}", **self._patch).clamp(-1, 1)

    def _run_layer(self, index: int, x: Tensor, state: StreamState) -> Tensor:
        return self.layers[index].run(x, state.setdefault(str(index), [None] * CACHE_SLOTS))

    def _latent(self, x: Tensor) -> Tensor:
        return (self.vae.quant_conv(x)[0, : len(self.mean)] - self.mean) / self.std


def _encoder_layers(encoder: Any) -> list[EncoderLayer]:
    def convolution(conv: nn.Module) -> EncoderLayer:
        def run(x: Tensor, cache: list[Any]) -> Tensor:
            past = cache[0]
            cache[0] = (x if past is None else torch.cat([past, x], 2))[:, :, -2:].clone()
            return conv(x, past)

        return EncoderLayer(run, reach=2)

    def block(module: nn.Module) -> EncoderLayer:
        temporal = [conv for conv in module.modules() if isinstance(conv, nn.Conv3d)]
        return EncoderLayer(
            lambda x, cache: module(x, feat_cache=cache, feat_idx=[0]),
            reach=sum(conv.kernel_size[0] - 1 for conv in temporal),
            halves_time=any(conv.stride[0] == 2 for conv in temporal),
        )

    return [
        convolution(encoder.conv_in),
        *map(block, [*encoder.down_blocks, encoder.mid_block]),
        EncoderLayer(lambda x, _: encoder.nonlinearity(encoder.norm_out(x))),
        convolution(encoder.conv_out),
    ]


def _steady_steps(layers: list[EncoderLayer]) -> list[int]:
    """For each layer, the first step whose output no longer depends on frame 0."""
    first_steady_frame, frames_per_step, steps = 1, WAN_GEOMETRY.frames_per_latent, []
    for layer in layers:
        first_steady_frame += layer.reach
        if layer.halves_time:
            first_steady_frame, frames_per_step = math.ceil(first_steady_frame / 2), frames_per_step // 2
        steps.append(math.ceil((first_steady_frame - 1) / frames_per_step) + 1)
    return steps
