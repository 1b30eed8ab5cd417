"""pocket's autoencoder. A latent frame holds the last of its four pixel frames, and the decoder fills in the rest.

So a latent depends on one picture alone, which is easy to predict, and a stream's only state is its last frame.
"""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.families.pocket.inbetweener import Inbetweener, Residual
from worldloom.model.autoencoder import Autoencoder, StreamState
from worldloom.world.geometry import WAN_GEOMETRY

CHANNELS = 16
# The latents' root mean square. The sampler's noise levels suit large video, whose neighbouring latents repeat each
# other. At a scale of 1 they would drown pocket's detail, and it would learn to give the blurred mean of all futures.
LATENT_SCALE = 3.0


class PictureEncoder(nn.Module):
    """A linear map of each patch, and a network that corrects it. The decoder is made likewise."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Conv2d(3 * WAN_GEOMETRY.latent_stride**2, CHANNELS, 1)
        self.deep = nn.Sequential(
            nn.PixelUnshuffle(4),
            nn.Conv2d(48, 64, 1),
            Residual(64, second_kernel=1),
            nn.Conv2d(64, 128, 2, stride=2),
            Residual(128, second_kernel=1),
            Residual(128, second_kernel=1),
            nn.Conv2d(128, CHANNELS, 1),
        )
        # One scale for all channels, so that those that matter most can be the largest.
        self.scale = nn.BatchNorm1d(1, affine=False, momentum=0.05)

    def forward(self, pictures: Tensor) -> Tensor:
        latents = self.linear(F.pixel_unshuffle(pictures, WAN_GEOMETRY.latent_stride)) + self.deep(pictures)
        return LATENT_SCALE * self.scale(latents.reshape(len(latents), 1, -1)).view(latents.shape)


class PictureDecoder(nn.Module):
    """Turns a latent frame into one picture, by a linear map and a network that corrects it."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Conv2d(CHANNELS, 3 * WAN_GEOMETRY.latent_stride**2, 1)
        self.deep = nn.Sequential(
            nn.Conv2d(CHANNELS, 128, 3, padding=1),
            *(Residual(128) for _ in range(3)),
            nn.Conv2d(128, 4 * 64, 1),
            nn.PixelShuffle(2),
            *(Residual(64) for _ in range(2)),
            nn.Conv2d(64, 48, 3, padding=1),
        )

    def forward(self, latents: Tensor) -> Tensor:
        latents = (latents / LATENT_SCALE).contiguous(memory_format=torch.channels_last)
        linear = F.pixel_shuffle(self.linear(latents), WAN_GEOMETRY.latent_stride)
        return linear + F.pixel_shuffle(self.deep(latents), 4)


class PocketNetworks(nn.Module):
    """The autoencoder's three networks. Each takes a batch as (batch, channel, row, column)."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = PictureEncoder()
        self.decoder = PictureDecoder()
        self.inbetweener = Inbetweener()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class PocketAutoencoder(Autoencoder):
    """pocket's networks behind the streaming interface."""

    encoder_reach = 0
    decoder_reach = 1

    def __init__(self, networks: PocketNetworks) -> None:
        self._networks = networks.eval().requires_grad_(False)

    def encode(self, frames: Tensor, state: StreamState) -> Tensor:
        return self._networks.encoder(frames[None, :, -1]).transpose(0, 1).contiguous()

    def decode(self, latent: Tensor, state: StreamState) -> Tensor:
        frames = self._networks.decoder(latent.transpose(0, 1)).clamp(-1, 1)
        before, state["frame"] = state.get("frame"), frames
        if before is not None:
            frames = torch.cat([self._networks.inbetweener(before, frames)[0], frames]).clamp(-1, 1)
        return frames.transpose(0, 1).contiguous()

    def encode_still(self, image: Tensor) -> Iterator[Tensor]:
        latent = self.encode(image[:, None], {})
        yield latent
        yield cell_positions(latent)[:, None]


def cell_positions(latent: Tensor) -> Tensor:
    """What y holds after the image. Encoded grey would say nothing, and this tells each token where it is."""
    (rows, columns), device = latent.shape[-2:], latent.device
    waves = math.pi * 2.0 ** torch.arange(CHANNELS // 4, device=device)[:, None, None]
    down = waves * (torch.arange(rows, device=device)[:, None] + 0.5) / rows
    across = waves * (torch.arange(columns, device=device) + 0.5) / columns
    return LATENT_SCALE * torch.cat(torch.broadcast_tensors(down.sin(), down.cos(), across.sin(), across.cos()))
