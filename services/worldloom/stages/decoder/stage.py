"""The decoder stage: latents become video packets, sound, and any feedback for the denoiser."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from worldloom.contract.messages import Decode, OpenDecoder, Reply, Request, Soundscape
from worldloom.families.base import Decoder
from worldloom.stage_options import StageOptions
from worldloom.stages.base import WARM_UP_SESSION, BaseStage
from worldloom.stages.decoder.session import BandSession, DecoderSession
from worldloom.stages.decoder.video import VideoEncoder
from worldloom.stages.loading import load_sound
from worldloom.stages.tensors import pack
from worldloom.world.action import Action
from worldloom.world.clock import LARGEST
from worldloom.world.settings import Settings


class DecoderStage(BaseStage[DecoderSession]):
    """Owns the family's decoder, the sound model, the thread that encodes video, and a session for each world."""

    name = "decoder"
    urgent = True
    network: Decoder

    def load(self, options: StageOptions) -> None:
        self.network, self.sound = self.family.load_decoder(options, self.device), load_sound(options)
        # On a CPU, a second thread would only compete with the next frames for the same cores.
        self.video_thread = ThreadPoolExecutor(1, "video") if self.device.type == "cuda" else None

    def serve(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, OpenDecoder):
            self.checked(request.settings)
            request.delivery.check(request.settings)
            kind = DecoderSession if self.ranks.rank == 0 else BandSession
            parts = (self.family, self.network, self.device, self.sound, self.video_thread)
            self.states.open(request.session, request.epoch, lambda: kind(request, *parts))
        elif isinstance(request, Decode):
            yield from self.states.get(request.session, request.epoch).decode(request)
        else:
            raise self.not_served(request)

    def rehearse(self, settings: Settings) -> None:
        latents = pack(torch.zeros(self.family.shapes(settings).latents))

        def decode(chunk: int) -> Decode:
            walk = (Action(forward=1),) * settings.chunk_length * (chunk + 1)
            return Decode(WARM_UP_SESSION, 0, chunk, latents, sound=Soundscape(0, walk, ((),) * (chunk + 1), ()))

        self.seconds(OpenDecoder(WARM_UP_SESSION, 0, settings, "h264"), decode(0))
        self.chunk_seconds = min(self.seconds(decode(chunk)) for chunk in (1, 2, 3))
        self.megapixel_seconds = self._time_delivery(settings)

    def _time_delivery(self, settings: Settings) -> float:
        encoder, times = VideoEncoder(settings, "h264", LARGEST, self.device), []
        noise = torch.rand(3, 1, settings.height, settings.width, device=self.device)
        for frame in range(4):
            started = time.perf_counter()
            encoder.encode(noise.roll(frame, -1), frame, False)
            times.append(time.perf_counter() - started)
        return min(times) / (LARGEST.width * LARGEST.height / 1e6)
