"""A start image as the experts read it: `y`, which is a mask and the encoded image, at two resolutions."""

from collections.abc import Iterator
from itertools import count, islice

import torch
from torch import Tensor

from worldloom.engine.config import MASK_CHANNELS
from worldloom.engine.devices import dtype_name
from worldloom.families.base import Encoder
from worldloom.model.autoencoder import Autoencoder
from worldloom.model.pictures import quarter
from worldloom.world.settings import Settings


class MaskedImageEncoder(Encoder):
    """The image's half of an encoder. It owns an autoencoder, and a subclass adds the text encoder."""

    def __init__(self, autoencoder: Autoencoder) -> None:
        self.autoencoder, self.backend, self.precision = autoencoder, autoencoder.backend, dtype_name(autoencoder.dtype)

    def encode_image(self, image: Tensor, settings: Settings) -> Iterator[tuple[Tensor, ...]]:
        """Give each chunk's y and y_low, which runs at half the rate. A last frame repeats to the chunk's end."""
        length, half = settings.chunk_length, settings.chunk_length // 2
        streams = zip(self.autoencoder.encode_still(image), self.autoencoder.encode_still(quarter(image)), strict=True)
        full: list[Tensor] = []
        low: list[Tensor] = []
        for chunk in count():
            for latent, small in islice(streams, length):
                full.append(_masked(latent, first=not full))
                low.append(_masked(small, first=not low))
            y, y_low = full[chunk * length :] or full[-1:], low[chunk * half :][:half] or low[-1:]
            yield torch.cat(y, 1), torch.cat(y_low, 1)
            if chunk * half >= len(low) - 1:
                return


def _masked(latent: Tensor, first: bool) -> Tensor:
    """The mask says that the image is frame 0."""
    return torch.cat([latent.new_full((MASK_CHANNELS, *latent.shape[1:]), float(first)), latent])
