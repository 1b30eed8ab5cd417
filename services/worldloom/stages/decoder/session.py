"""One world in the decoder: the family's stream, and the video and sound that clients get."""

import functools
from collections.abc import Iterator
from concurrent.futures import Executor

import torch
from msgspec.structs import replace

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Decode, Feedback, Frames, OpenDecoder
from worldloom.families.base import Decoder, Family
from worldloom.model.sound import SoundModel
from worldloom.stages.decoder.overlap import EncodingQueue, HostCopy
from worldloom.stages.decoder.retiming import Retimer
from worldloom.stages.decoder.soundtrack import Soundtrack
from worldloom.stages.decoder.video import VideoEncoder
from worldloom.stages.tensors import pack, unpack
from worldloom.world.clock import FrameClock
from worldloom.world.errors import InputError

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
        video_thread: Executor | None = None,
    ) -> None:
        self._video_thread = video_thread
        self.settings, self.decoder, self.device = request.settings, decoder, device
        self._feeds_back = family.spec.decoder_feedback
        self._stream, self._shape = decoder.open(request.settings), family.shapes(request.settings).latents
        self._next = request.chunk, 0  # the chunk to decode next, and the latent frame within it
        self._last: tuple[int, int] | None = None  # likewise, where the last request began
        self.video = VideoEncoder(request.settings, request.codec, request.delivery, device)
        self._clock = FrameClock(request.settings, self.video.video.fps)
        self._retimer = Retimer(self._clock)
        self._soundtrack = Soundtrack(sound, request.settings) if sound else None
        self._key_frame_due = False
        self._replies: list[Frames | Feedback] | None = None  # to answer a repeat; a replayed chunk has none

    def decode(self, request: Decode) -> Iterator[Frames | Feedback]:
        place, length = (request.chunk, request.start), self.settings.chunk_length
        if place == self._last and (self._replies is not None or request.replay):
            yield from () if request.replay else self._replies or ()
            return
        if place != self._next:
            message = f"the decoder expects chunk {self._next[0]} at latent frame {self._next[1]}"
            raise StageError(Code.OUT_OF_ORDER, f"{message}, not chunk {request.chunk} at {request.start}")
        if not request.start < (stop := length if request.stop is None else request.stop) <= length:
            raise InputError(f"a chunk has no latent frames from {request.start} to {stop}")
        latents = unpack("latents", request.latents, self._shape, self.device)[:, request.start : stop]
        if request.bitrate is not None:
            self.video.set_bitrate(min(max(request.bitrate, MIN_BITRATE), MAX_BITRATE))
        self._key_frame_due |= request.key_frame
        if request.cut and not request.start:
            self._stream = self.decoder.open(self.settings)
            self._retimer.cut()
        replies = []
        for reply in (self._with_sound(request, each) for each in self._decode(request, latents)):
            replies.append(reply)
            yield reply
        self._last, self._next = place, divmod(request.chunk * length + stop, length)
        self._replies = None if request.replay else replies

    def release(self) -> None:
        del self._stream, self._replies

    def _decode(self, request: Decode, latents: torch.Tensor) -> Iterator[Frames | Feedback]:
        geometry, begin = self.settings.geometry, request.chunk * self.settings.chunk_length + request.start
        first, end = max(request.first_frame, self._clock.frames_before(begin)), begin + latents.shape[1]
        wanted = self._clock.first_frame(request.chunk + 1) if request.replay else first
        if request.sound and self._soundtrack and wanted < self._clock.frames_before(end):
            self._soundtrack.start(request.sound, end, self._clock.sound_packets(wanted).start)
        encoding, download = EncodingQueue(self._video_thread), None
        for index, latent in enumerate(latents.split(1, 1), begin):
            frames = self._stream.decode(latent)
            if request.cut and index and (missing := geometry.frames_per_latent - frames.shape[1]):
                frames = torch.cat([frames[:, :1].expand(-1, missing, -1, -1), frames], 1)  # The cut's image is held.
            shown, start = self._retimer.feed(frames, geometry.frames(index + 1) - frames.shape[1], wanted)
            if shown.shape[1]:
                before, download = download, self.video.download(shown)
                yield from encoding.add(functools.partial(self._encode, index, download, start, self._key_frame_due))
                self._key_frame_due = False
                yield from encoding.until(before)  # One latent frame in the GPU's queue is enough to keep it busy.
        if self._feeds_back and end % self.settings.chunk_length == 0:
            feedback = HostCopy(self._stream.feedback())  # A replay needs it too, as it may move the stream's state.
            yield from encoding.until(feedback)
            yield from () if request.replay else (Feedback(pack(feedback.result())),)  # It waits for no encoding.
        yield from encoding.rest()

    def _encode(self, latent_frame: int, frames: HostCopy, first: int, key_frame: bool) -> Frames:
        return Frames(latent_frame, tuple(self.video.compress(frames, first, key_frame)))

    def _with_sound(self, request: Decode, reply: Frames | Feedback) -> Frames | Feedback:
        if not (isinstance(reply, Frames) and request.sound and (track := self._soundtrack)):
            return reply
        sound_of = self._clock.sound_packets
        packets = (replace(packet, sound=track.take(sound_of(packet.frame))) for packet in reply.packets)
        return Frames(reply.latent_frame, tuple(packets))


class BandSession(DecoderSession):
    """A session on any rank but the first. It only decodes its rows."""

    def _decode(self, request: Decode, latents: torch.Tensor) -> Iterator[Frames | Feedback]:
        for latent in latents.split(1, 1):
            self._stream.decode(latent)
        yield from ()
