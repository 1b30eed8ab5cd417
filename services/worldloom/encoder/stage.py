"""The encoder stage: prompts and start images become conditioning. It holds nothing of any session."""

import functools
import io
from collections.abc import Iterator

import torch
from PIL import Image
from torch import Tensor

from worldloom.contract.messages import Conditioning, EncodeImage, EncodeText, Reply, Request, Text
from worldloom.contract.options import StageOptions
from worldloom.model.config import MASK_CHANNELS
from worldloom.model.pictures import fitted, quarter
from worldloom.model.source import ModelSource
from worldloom.stage.base import BaseStage, not_served
from worldloom.stage.card import must_offload
from worldloom.stage.loading import choose_text_dtype, load_autoencoder
from worldloom.stage.states import State
from worldloom.stage.wire import pack
from worldloom.world.images import decode_image
from worldloom.world.settings import Settings, check_size

TEXT_ENCODER_BYTES = 11_400_000_000  # umT5-XXL in bfloat16


class EncoderStage(BaseStage[State]):
    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        super().__init__(options, source)
        offloaded = must_offload(self.source, self.model, options, self.device, besides=TEXT_ENCODER_BYTES)
        home = torch.device("cpu") if offloaded else self.device
        self.text_encoder = self.source.load_text_encoder(home, choose_text_dtype(options, home))
        self.autoencoder = load_autoencoder(self.source, options, self.device)
        # Restores, forks and the negative prompt ask for the same texts again.
        self._text = functools.lru_cache(maxsize=64)(lambda text: Text(pack(self.text_encoder.encode(text))))

    def serve(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, EncodeText):
            yield self._text(request.text)
        elif isinstance(request, EncodeImage):
            yield from self._condition(request)
        else:
            raise not_served(request, "encoder")

    def rehearse(self, settings: Settings) -> None:
        file = io.BytesIO()
        Image.new("RGB", (settings.width, settings.height)).save(file, "PNG")
        self.seconds(EncodeText("A world."), EncodeImage(file.getvalue(), "crop", settings.height, settings.width))

    def _condition(self, request: EncodeImage) -> Iterator[Conditioning]:
        check_size(request.height, request.width)
        image = fitted(decode_image(request.image), request.height, request.width, request.fit).to(self.device)
        streams = zip(self.autoencoder.encode_still(image), self.autoencoder.encode_still(quarter(image)), strict=True)
        for frame, (full, low) in enumerate(streams):
            yield Conditioning(pack(_masked(full, frame)), pack(_masked(low, frame)))


def _masked(latent: Tensor, frame: int) -> Tensor:
    """The mask says that the image is frame 0."""
    return torch.cat([latent.new_full((MASK_CHANNELS, *latent.shape[1:]), float(frame == 0)), latent])
