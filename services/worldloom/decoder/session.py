"""One world in the decoder: the two autoencoder streams and the video encoder."""

from collections.abc import Iterator

import torch

from worldloom.contract.errors import Reason, StageError
from worldloom.contract.messages import Decode, Frames, LowRes, OpenDecoder
from worldloom.decoder.video import VideoEncoder
from worldloom.model.autoencoder import Autoencoder, StreamState
from worldloom.model.pictures import quarter
from worldloom.stage.wire import pack, unpack
from worldloom.world.settings import PIXELS_PER_LATENT, pixel_frames

MIN_BITRATE, MAX_BITRATE = 10_000, 1_000_000_000


class DecoderSession:
    def __init__(self, request: OpenDecoder, autoencoder: Autoencoder, device: torch.device) -> None:
        self.settings, self.autoencoder, self.device = request.settings, autoencoder, device
        self.first_chunk = self.next_chunk = request.chunk
        self.video = VideoEncoder(request.settings, request.codec)
        self._decoder: StreamState = {}
        self._low_res_encoder: StreamState = {}
        self._key_frame_due = False
        self._replies: list[Frames | LowRes] = []  # to answer a repeat

    def decode(self, request: Decode) -> Iterator[Frames | LowRes]:
        if self.first_chunk <= request.chunk == self.next_chunk - 1 and (self._replies or request.replay):
            yield from () if request.replay else self._replies
            return
        if request.chunk != self.next_chunk:
            raise StageError(Reason.OUT_OF_ORDER, f"the decoder expects chunk {self.next_chunk}, not {request.chunk}")
        settings = self.settings
        grid = (settings.height // PIXELS_PER_LATENT, settings.width // PIXELS_PER_LATENT)
        latents = unpack(
            "latents", request.latents, (self.autoencoder.channels, settings.chunk_length, *grid), self.device
        )
        if request.bitrate is not None:
            self.video.set_bitrate(min(max(request.bitrate, MIN_BITRATE), MAX_BITRATE))
        self._key_frame_due |= request.key_frame
        self._replies = []
        for reply in self._stream(request, latents):
            self._replies.append(reply)
            yield reply
        self.next_chunk += 1

    def release(self) -> None:
        self._decoder, self._low_res_encoder, self._replies = {}, {}, []

    def _stream(self, request: Decode, latents: torch.Tensor) -> Iterator[Frames | LowRes]:
        small = []
        for index, latent in enumerate(latents.split(1, 1), request.chunk * self.settings.chunk_length):
            frames = self.autoencoder.decode(latent, self._decoder)
            start = pixel_frames(index + 1) - frames.shape[1]
            skipped = max(0, request.first_frame - start)
            if not request.replay and skipped < frames.shape[1]:
                yield Frames(index, tuple(self.video.encode(frames[:, skipped:], start + skipped, self._key_frame_due)))
                self._key_frame_due = False
            small.append(quarter(frames))
        every_second = torch.cat(small, 1)[:, ::2]
        low_res = self.autoencoder.encode_chunk(every_second, self._low_res_encoder, request.chunk == self.first_chunk)
        if not request.replay:
            yield LowRes(pack(low_res))


class BandSession(DecoderSession):
    """On a rank but the first, which only decodes its rows."""

    def _stream(self, request: Decode, latents: torch.Tensor) -> Iterator[Frames | LowRes]:
        for latent in latents.split(1, 1):
            self.autoencoder.decode(latent, self._decoder)
        if not request.replay:  # Nobody reads it, but with it a repeat is known for one, as on the first rank.
            yield Frames(0, ())
