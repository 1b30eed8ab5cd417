"""The streaming autoencoder interface. Video is (channel, time, row, column), with pixels in [-1, 1]."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from worldloom.world.geometry import WAN_GEOMETRY

# What one stream remembers of its past. A stream starts as an empty dict, which only its autoencoder reads and writes.
StreamState = dict[str, Any]


class Autoencoder(ABC):
    """A causal autoencoder with WAN_GEOMETRY. It holds no stream's state, so one serves every world."""

    backend, dtype = "torch", torch.float32  # what it computes with, as a stage reports it
    # How many earlier latent frames affect one step. A stream replayed over this many gives the same result.
    encoder_reach: int
    decoder_reach: int

    @abstractmethod
    def encode(self, frames: Tensor, state: StreamState) -> Tensor:
        """One frame on a new stream and four after that become one latent frame, scaled for the transformer."""

    @abstractmethod
    def decode(self, latent: Tensor, state: StreamState) -> Tensor:
        """One latent frame becomes one clamped frame on a new stream and four after that."""

    def encode_still(self, image: Tensor) -> Iterator[Tensor]:
        """Latent frames of the image followed by endless mid grey. The last one stands for all that follow."""
        state: StreamState = {}
        yield self.encode(image[:, None], state)
        grey = grey_frames(image)
        for _ in range(self.encoder_reach + 1):
            yield self.encode(grey, state)

    def encode_chunk(self, frames: Tensor, state: StreamState, first: bool) -> Tensor:
        """Encode a chunk's low-resolution frames. Those of the first chunk that fill no step are thrown away."""
        steps = [frames[:, :1]] if first else []
        rest = frames[:, 1:] if first else frames
        length = WAN_GEOMETRY.frames_per_latent
        steps += [step for step in rest.split(length, 1) if step.shape[1] == length]
        return torch.cat([self.encode(step, state) for step in steps], dim=1)


def grey_frames(image: Tensor) -> Tensor:
    """One encoder step of mid grey, at the image's size."""
    return image.new_zeros(image.shape[0], WAN_GEOMETRY.frames_per_latent, *image.shape[1:])
