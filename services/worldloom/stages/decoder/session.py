"""One world in the decoder: the two autoencoder streams, and the video and sound that clients get."""

from collections.abc import Iterator

import msgspec
import torch

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Decode, EncodedFrame, Frames, LowRes, OpenDecoder
from worldloom.model.autoencoder import (
    PIXEL_FRAMES_PER_LATENT,
    PIXELS_PER_LATENT,
    Autoencoder,
    StreamState,
    pixel_frames,
)
from worldloom.model.pictures import quarter
from worldloom.model.sound import SoundModel
from worldloom.stages.decoder.retiming import Retimer
from worldloom.stages.decoder.soundtrack import Soundtrack
from worldloom.stages.decoder.video import VideoEncoder
from worldloom.stages.tensors import pack, unpack
from worldloom.world.clock import FrameClock

MIN_BITRATE, MAX_BITRATE = 10_000, 1_000_000_000


class DecoderSession:
    def __init__(
        self, request: OpenDecoder, autoencoder: Autoencoder, device: torch.device, sound: SoundModel | None = None
    ) -> None:
        self.settings, self.autoencoder, self.device = request.settings, autoencoder, device
        self.first_chunk = self.next_chunk = request.chunk
        self.video = VideoEncoder(request.settings, request.codec, request.delivery)
        self._clock = FrameClock(request.settings, self.video.video.fps)
        self._retimer = Retimer(self._clock)
        self._soundtrack = Soundtrack(sound, request.settings) if sound else None
        self._decoder: StreamState = {}
        self._low_res_encoder: StreamState = {}
        self._key_frame_due = False
        self._replies: list[Frames | LowRes] = []  # to answer a repeat

    def decode(self, request: Decode) -> Iterator[Frames | LowRes]:
        if self.first_chunk <= request.chunk == self.next_chunk - 1 and (self._replies or request.replay):
            yield from () if request.replay else self._replies
            return
        if request.chunk != self.next_chunk:
            raise StageError(Code.OUT_OF_ORDER, f"the decoder expects chunk {self.next_chunk}, not {request.chunk}")
        settings = self.settings
        grid = (settings.height // PIXELS_PER_LATENT, settings.width // PIXELS_PER_LATENT)
        latents = unpack(
            "latents", request.latents, (self.autoencoder.channels, settings.chunk_length, *grid), self.device
        )
        if request.bitrate is not None:
            self.video.set_bitrate(min(max(request.bitrate, MIN_BITRATE), MAX_BITRATE))
        self._key_frame_due |= request.key_frame
        self._replies = []
        if request.cut:
            self._decoder, self._low_res_encoder = {}, {}
            self._retimer.cut()
        for reply in self._stream(request, latents):
            self._replies.append(reply)
            yield reply
        self.next_chunk += 1

    def release(self) -> None:
        self._decoder, self._low_res_encoder, self._replies = {}, {}, []

    def _stream(self, request: Decode, latents: torch.Tensor) -> Iterator[Frames | LowRes]:
        small, first = [], max(request.first_frame, self._clock.first_frame(request.chunk))
        wanted = self._clock.first_frame(request.chunk + 1) if request.replay else first
        for index, latent in enumerate(latents.split(1, 1), request.chunk * self.settings.chunk_length):
            frames = self.autoencoder.decode(latent, self._decoder)
            held = frames.expand(-1, PIXEL_FRAMES_PER_LATENT, -1, -1) if request.cut and index else frames
            shown, start = self._retimer.feed(held, pixel_frames(index + 1) - held.shape[1], wanted)
            if shown.shape[1]:
                packets = self.video.encode(shown, start, self._key_frame_due)
                yield Frames(index, tuple(self._with_sound(request, packets, start == first)))
                self._key_frame_due = False
            small.append(quarter(frames))
        every_second, opening = torch.cat(small, 1)[:, ::2], request.cut or request.chunk == self.first_chunk
        low_res = self.autoencoder.encode_chunk(every_second, self._low_res_encoder, opening)
        if not request.replay:
            yield LowRes(pack(low_res))

    def _with_sound(self, request: Decode, packets: list[EncodedFrame], first: bool) -> list[EncodedFrame]:
        if not (request.sound and (track := self._soundtrack)):
            return packets
        sound_of = self._clock.sound_packets
        if first:
            track.prepare(request.sound, request.chunk, sound_of(packets[0].frame).start)
        return [msgspec.structs.replace(packet, sound=track.take(sound_of(packet.frame))) for packet in packets]


class BandSession(DecoderSession):
    """On a rank but the first, which only decodes its rows."""

    def _stream(self, request: Decode, latents: torch.Tensor) -> Iterator[Frames | LowRes]:
        for latent in latents.split(1, 1):
            self.autoencoder.decode(latent, self._decoder)
        if not request.replay:  # Nobody reads it, but with it a repeat is known for one, as on the first rank.
            yield Frames(0, ())
