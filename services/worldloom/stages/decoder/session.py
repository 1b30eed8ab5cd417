"""One world in the decoder: the family's stream, and the video and sound that clients get."""

from collections.abc import Iterator

import msgspec
import torch

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Decode, EncodedFrame, Feedback, Frames, OpenDecoder
from worldloom.families.base import Decoder, Family
from worldloom.model.sound import SoundModel
from worldloom.stages.decoder.retiming import Retimer
from worldloom.stages.decoder.soundtrack import Soundtrack
from worldloom.stages.decoder.video import VideoEncoder
from worldloom.stages.tensors import pack, unpack
from worldloom.world.clock import FrameClock

MIN_BITRATE, MAX_BITRATE = 10_000, 1_000_000_000


class DecoderSession:
    """Owns a world's decoder stream, its retimer, its video and sound encoders, and the last chunk's replies."""

    def __init__(
        self,
        request: OpenDecoder,
        family: Family,
        decoder: Decoder,
        device: torch.device,
        sound: SoundModel | None = None,
    ) -> None:
        self.settings, self.decoder, self.device = request.settings, decoder, device
        self._feeds_back = family.spec.decoder_feedback
        self._stream, self._shape = decoder.open(request.settings), family.shapes(request.settings).latents
        self.first_chunk = self.next_chunk = request.chunk
        self.video = VideoEncoder(request.settings, request.codec, request.delivery)
        self._clock = FrameClock(request.settings, self.video.video.fps)
        self._retimer = Retimer(self._clock)
        self._soundtrack = Soundtrack(sound, request.settings) if sound else None
        self._key_frame_due = False
        self._replies: list[Frames | Feedback] | None = None  # to answer a repeat; a replayed chunk has none

    def decode(self, request: Decode) -> Iterator[Frames | Feedback]:
        if self.first_chunk <= request.chunk == self.next_chunk - 1 and (self._replies is not None or request.replay):
            yield from () if request.replay else self._replies or ()
            return
        if request.chunk != self.next_chunk:
            raise StageError(Code.OUT_OF_ORDER, f"the decoder expects chunk {self.next_chunk}, not {request.chunk}")
        latents = unpack("latents", request.latents, self._shape, self.device)
        if request.bitrate is not None:
            self.video.set_bitrate(min(max(request.bitrate, MIN_BITRATE), MAX_BITRATE))
        self._key_frame_due |= request.key_frame
        if request.cut:
            self._stream = self.decoder.open(self.settings)
            self._retimer.cut()
        replies = []
        for reply in self._decode(request, latents):
            replies.append(reply)
            yield reply
        self.next_chunk, self._replies = request.chunk + 1, None if request.replay else replies

    def release(self) -> None:
        del self._stream, self._replies

    def _decode(self, request: Decode, latents: torch.Tensor) -> Iterator[Frames | Feedback]:
        geometry, first = self.settings.geometry, max(request.first_frame, self._clock.first_frame(request.chunk))
        wanted = self._clock.first_frame(request.chunk + 1) if request.replay else first
        for index, latent in enumerate(latents.split(1, 1), request.chunk * self.settings.chunk_length):
            frames = self._stream.decode(latent)
            if request.cut and index and (missing := geometry.frames_per_latent - frames.shape[1]):
                frames = torch.cat([frames[:, :1].expand(-1, missing, -1, -1), frames], 1)  # The cut's image is held.
            shown, start = self._retimer.feed(frames, geometry.frames(index + 1) - frames.shape[1], wanted)
            if shown.shape[1]:
                packets = self.video.encode(shown, start, self._key_frame_due)
                yield Frames(index, tuple(self._with_sound(request, packets, start == first)))
                self._key_frame_due = False
        if self._feeds_back:
            feedback = self._stream.feedback()  # A replay needs it too, because it may move the stream's state.
            yield from () if request.replay else (Feedback(pack(feedback)),)

    def _with_sound(self, request: Decode, packets: list[EncodedFrame], first: bool) -> list[EncodedFrame]:
        if not (request.sound and (track := self._soundtrack)):
            return packets
        sound_of = self._clock.sound_packets
        if first:
            track.prepare(request.sound, request.chunk, sound_of(packets[0].frame).start)
        return [msgspec.structs.replace(packet, sound=track.take(sound_of(packet.frame))) for packet in packets]


class BandSession(DecoderSession):
    """A session on any rank but the first. It only decodes its rows."""

    def _decode(self, request: Decode, latents: torch.Tensor) -> Iterator[Frames | Feedback]:
        for latent in latents.split(1, 1):
            self._stream.decode(latent)
        yield from ()
