"""The decoder stage: latents become video packets, and the low-resolution latents that memory is made of."""

from collections.abc import Iterator

import torch

from worldloom.contract.messages import Decode, OpenDecoder, Reply, Request
from worldloom.contract.options import StageOptions
from worldloom.decoder.session import DecoderSession
from worldloom.model.source import ModelSource
from worldloom.stage.base import WARM_UP_SESSION, BaseStage, not_served
from worldloom.stage.loading import load_autoencoder
from worldloom.stage.wire import pack
from worldloom.world.settings import PIXELS_PER_LATENT, Settings


class DecoderStage(BaseStage[DecoderSession]):
    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        super().__init__(options, source)
        self.autoencoder = load_autoencoder(self.source, options, self.device)

    def serve(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, OpenDecoder):
            self.checked(request.settings)
            self.states.open(
                request.session, request.epoch, lambda: DecoderSession(request, self.autoencoder, self.device)
            )
        elif isinstance(request, Decode):
            yield from self.states.get(request.session, request.epoch).decode(request)
        else:
            raise not_served(request, "decoder")

    def rehearse(self, settings: Settings) -> None:
        grid = (settings.height // PIXELS_PER_LATENT, settings.width // PIXELS_PER_LATENT)
        latents = pack(torch.zeros(self.autoencoder.channels, settings.chunk_length, *grid))
        self.seconds(OpenDecoder(WARM_UP_SESSION, 0, settings, "h264"), Decode(WARM_UP_SESSION, 0, 0, latents))
        self.chunk_seconds = min(self.seconds(Decode(WARM_UP_SESSION, 0, chunk, latents)) for chunk in (1, 2, 3))
