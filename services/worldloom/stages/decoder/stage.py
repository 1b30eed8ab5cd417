"""The decoder stage: latents become video packets, and the low-resolution latents that memory is made of."""

import time
from collections.abc import Iterator

import torch

from worldloom.contract.messages import Decode, Description, OpenDecoder, Reply, Request, Soundscape
from worldloom.contract.options import StageOptions
from worldloom.engine.parallel.rows import split_by_rows
from worldloom.families.base import ModelSource
from worldloom.model.autoencoder import PIXELS_PER_LATENT
from worldloom.model.wan_vae import WanVae
from worldloom.stages.base import WARM_UP_SESSION, BaseStage, not_served
from worldloom.stages.decoder.session import BandSession, DecoderSession
from worldloom.stages.decoder.video import VideoEncoder
from worldloom.stages.loading import load_autoencoder, load_sound
from worldloom.stages.tensors import pack
from worldloom.world.action import Action
from worldloom.world.clock import LARGEST
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings


class DecoderStage(BaseStage[DecoderSession]):
    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        super().__init__(options, source)
        self.autoencoder = load_autoencoder(self.source, options, self.device)
        self.sound = load_sound(options)
        self._megapixel_seconds = 0.0
        if self.ranks.count > 1:
            if not isinstance(self.autoencoder, WanVae):
                raise InputError(f"{self.model.name}'s decoder runs on one GPU; only the Wan VAE can be split")
            split_by_rows(self.autoencoder.vae.decoder, self.ranks)

    def describe(self) -> Description:
        return Description(self.model, self.chunk_seconds, 0, self._megapixel_seconds, self.runtime())

    def serve(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, OpenDecoder):
            self.checked(request.settings)
            request.delivery.check(request.settings)
            kind = DecoderSession if self.ranks.rank == 0 else BandSession
            self.states.open(
                request.session, request.epoch, lambda: kind(request, self.autoencoder, self.device, self.sound)
            )
        elif isinstance(request, Decode):
            yield from self.states.get(request.session, request.epoch).decode(request)
        else:
            raise not_served(request, "decoder")

    def rehearse(self, settings: Settings) -> None:
        grid = (settings.height // PIXELS_PER_LATENT, settings.width // PIXELS_PER_LATENT)
        latents = pack(torch.zeros(self.autoencoder.channels, settings.chunk_length, *grid))

        def decode(chunk: int) -> Decode:
            walk = (Action(forward=1),) * settings.chunk_length * (chunk + 1)
            return Decode(WARM_UP_SESSION, 0, chunk, latents, sound=Soundscape(0, walk, ((),) * (chunk + 1), ()))

        self.seconds(OpenDecoder(WARM_UP_SESSION, 0, settings, "h264"), decode(0))
        self.chunk_seconds = min(self.seconds(decode(chunk)) for chunk in (1, 2, 3))
        self._megapixel_seconds = self._time_delivery(settings)

    def _time_delivery(self, settings: Settings) -> float:
        encoder, times = VideoEncoder(settings, "h264", LARGEST), []
        noise = torch.rand(3, 1, settings.height, settings.width, device=self.device)
        for frame in range(4):
            started = time.perf_counter()
            encoder.encode(noise.roll(frame, -1), frame, False)
            times.append(time.perf_counter() - started)
        return min(times) / (LARGEST.width * LARGEST.height / 1e6)
