"""Prompts, a start image and reference pictures, as ABot-World reads them."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from worldloom.families.abot.window import REFERENCES
from worldloom.families.wan.text import T5Encoder
from worldloom.model.wan_vae import WanVae
from worldloom.world.settings import Settings


class ReferenceEncoder(T5Encoder):
    """Owns umT5 and the VAE's encoder. It resizes with the filters that the model's authors use."""

    autoencoder: WanVae

    def fit_image(self, rgb: NDArray[np.uint8], settings: Settings, fit: Literal["stretch", "crop"]) -> Tensor:
        resize = ImageOps.fit if fit == "crop" else Image.Image.resize
        return _pixels(resize(Image.fromarray(rgb), (settings.width, settings.height), Image.Resampling.LANCZOS))

    def encode_image(self, image: Tensor, settings: Settings) -> Iterator[tuple[Tensor, ...]]:
        """The image's latent frame, and a 1 which says that chunk 0 starts with it."""
        yield self._encode(image), torch.ones(1)

    def encode_references(self, pictures: Mapping[str, NDArray[np.uint8]], settings: Settings) -> tuple[Tensor, ...]:
        """A latent frame for each slot, and which slots are filled."""
        size, side = settings.reference_size, settings.reference_size // settings.geometry.latent_stride
        latents = torch.zeros(len(self.autoencoder.mean), len(REFERENCES), side, side)
        for name, rgb in pictures.items():
            picture = Image.fromarray(rgb).resize((size, size), Image.Resampling.BICUBIC)
            latents[:, REFERENCES.index(name)] = self._encode(_pixels(picture))[:, 0]
        return latents, torch.tensor([float(name in pictures) for name in REFERENCES])

    def _encode(self, pixels: Tensor) -> Tensor:
        return self.autoencoder.encode(pixels[:, None].to(self.autoencoder.mean.device), {})


def _pixels(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 127.5 - 1
