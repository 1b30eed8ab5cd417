"""A decoder in the architecture of TAEHV, which takes a hundredth of a Wan VAE's work.

It is all 2-D convolutions, with frames as the batch. Each block also reads its own input of the frame before.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.model.autoencoder import Autoencoder, StreamState

GROWTH = (1, 2, 2)  # the frames that each level makes of one


def _conv(width_in: int, width: int, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(width_in, width, 3, padding=1, bias=bias)


class PairBlock(nn.Module):
    """A residual block over each frame and the one before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(
            _conv(2 * width, width), nn.ReLU(True), _conv(width, width), nn.ReLU(True), _conv(width, width)
        )

    def forward(self, x: Tensor, last: Tensor) -> Tensor:
        before = torch.cat([last, x[:-1]]).contiguous(memory_format=torch.channels_last)
        return self.conv(torch.cat([x, before], 1)).add_(x).relu_()


class TinyLevel(nn.Module):
    """Three blocks, and then the step to twice the size and to `growth` times the frames."""

    def __init__(self, width: int, next_width: int, growth: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(PairBlock(width) for _ in range(3))
        self.grow = nn.Conv2d(width, growth * width, 1, bias=False)
        self.narrow = _conv(width, next_width, bias=False)

    def forward(self, x: Tensor, state: StreamState) -> Tensor:
        for index, block in enumerate(self.blocks):
            last, state[str(index)] = state.get(str(index)), x[-1:].clone()
            x = block(x, torch.zeros_like(x[:1]) if last is None else last)
        # The frames grow before the size does. The result is the same, for a quarter of the work.
        x = self.grow(x).reshape(-1, *x.shape[1:]).contiguous(memory_format=torch.channels_last)
        return self.narrow(F.interpolate(x, scale_factor=2.0))


class TinyDecoder(nn.Module):
    """Owns the weights, and holds no stream's state. It takes latents as the transformer gives them."""

    reach = 8  # earlier latent frames that affect a step

    def __init__(self, channels: int, widths: Sequence[int], patch: int) -> None:
        super().__init__()
        self.patch = patch
        self.first = _conv(channels, widths[0])
        self.levels = nn.ModuleList(map(TinyLevel, widths, widths[1:], GROWTH))
        self.last = _conv(widths[-1], 3 * patch**2)

    @property
    def dtype(self) -> torch.dtype:
        return self.first.weight.dtype

    def decode(self, latent: Tensor, state: StreamState) -> Tensor:
        """As Autoencoder.decode."""
        new = not state
        x = (3 * torch.tanh(latent.transpose(0, 1) / 3)).to(self.dtype, memory_format=torch.channels_last)
        x = self.first(x).relu_()
        for index, level in enumerate(self.levels):
            x = level(x, state.setdefault(str(index), {}))
        pixels = F.pixel_shuffle(self.last((x[-1:] if new else x).relu_()), self.patch)
        return (2 * pixels.float().clamp(0, 1) - 1).transpose(0, 1)


class WithTinyDecoder(Autoencoder):
    """Encodes with another autoencoder, and decodes with a tiny decoder that was trained on its latents."""

    decoder_reach = TinyDecoder.reach

    def __init__(self, encoder: Autoencoder, decoder: TinyDecoder) -> None:
        self._encoder, self._decoder = encoder, decoder
        self.encoder_reach, self.backend, self.dtype = encoder.encoder_reach, "tiny", decoder.dtype

    def encode(self, frames: Tensor, state: StreamState) -> Tensor:
        return self._encoder.encode(frames, state)

    def decode(self, latent: Tensor, state: StreamState) -> Tensor:
        return self._decoder.decode(latent, state)
