"""The decoder stage: latents become video packets, and the low-resolution latents that memory is made of."""

from collections.abc import Iterator

import torch

from worldloom.contract.messages import Decode, OpenDecoder, Reply, Request
from worldloom.contract.options import StageOptions
from worldloom.decoder.session import BandSession, DecoderSession
from worldloom.model.parallel.rows import split_by_rows
from worldloom.model.source import ModelSource
from worldloom.model.wan_vae import WanVae
from worldloom.stage.base import WARM_UP_SESSION, BaseStage, not_served
from worldloom.stage.loading import load_autoencoder
from worldloom.stage.wire import pack
from worldloom.world.errors import InputError
from worldloom.world.settings import PIXELS_PER_LATENT, Settings


class DecoderStage(BaseStage[DecoderSession]):
    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        super().__init__(options, source)
        self.autoencoder = load_autoencoder(self.source, options, self.device)
        if self.ranks.count > 1:
            if not isinstance(self.autoencoder, WanVae):
                raise InputError(f"{self.model.name}'s decoder runs on one GPU; only the Wan VAE can be split")
            split_by_rows(self.autoencoder.vae.decoder, self.ranks)

    def serve(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, OpenDecoder):
            self.checked(request.settings)
            kind = DecoderSession if self.ranks.rank == 0 else BandSession
            self.states.open(request.session, request.epoch, lambda: kind(request, self.autoencoder, self.device))
        elif isinstance(request, Decode):
            yield from self.states.get(request.session, request.epoch).decode(request)
        else:
            raise not_served(request, "decoder")

    def rehearse(self, settings: Settings) -> None:
        grid = (settings.height // PIXELS_PER_LATENT, settings.width // PIXELS_PER_LATENT)
        latents = pack(torch.zeros(self.autoencoder.channels, settings.chunk_length, *grid))
        self.seconds(OpenDecoder(WARM_UP_SESSION, 0, settings, "h264"), Decode(WARM_UP_SESSION, 0, 0, latents))
        self.chunk_seconds = min(self.seconds(Decode(WARM_UP_SESSION, 0, chunk, latents)) for chunk in (1, 2, 3))
