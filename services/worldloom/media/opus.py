"""A world's sound as Opus packets on one grid of 20 ms, and spoken lines as Ogg Opus files."""

import io
from fractions import Fraction
from typing import cast

import av
import numpy as np

from worldloom.media.audio_files import decode_audio
from worldloom.world.clock import PACKET_SAMPLES, SAMPLE_RATE
from worldloom.world.errors import InputError

# Packet i decodes to the world's samples from 960 * i - PRE_SKIP up to 960 * (i + 1) - PRE_SKIP.
PRE_SKIP = 120
# Samples before 960 * i that a new encoder needs, for its packet i to follow on from another encoder's.
PRE_ROLL = 4 * PACKET_SAMPLES
BITRATE, VOICE_BITRATE = 96_000, 32_000


class OpusEncoder:
    """Encodes a world's stereo sound as numbered packets. It holds the samples that do not yet fill one."""

    def __init__(self, first_sample: int = 0) -> None:
        """`first_sample` is the world's index of the first sample that `encode` will get."""
        self._context = context = cast(av.AudioCodecContext, av.CodecContext.create("libopus", "w"))
        context.sample_rate, context.layout, context.format, context.bit_rate = SAMPLE_RATE, "stereo", "flt", BITRATE
        context.time_base = Fraction(1, SAMPLE_RATE)
        # `lowdelay` keeps to CELT, whose decoder soon forgets its past, so one encoder can take over from another.
        context.options = {"application": "lowdelay", "frame_duration": "20", "vbr": "constrained"}
        self._index, before = divmod(first_sample, PACKET_SAMPLES)
        self._waiting = np.zeros((2, before), np.float32)

    def encode(self, samples: np.ndarray) -> list[tuple[int, bytes]]:
        """Take samples (2, n), and return (index, packet) pairs. Packet i needs the samples up to 960 * (i + 1)."""
        samples = np.concatenate([self._waiting, samples.clip(-1, 1)], 1, dtype=np.float32)
        whole = samples.shape[1] // PACKET_SAMPLES * PACKET_SAMPLES
        self._waiting, packets = samples[:, whole:], []
        for block in samples[:, :whole].T.reshape(-1, 1, 2 * PACKET_SAMPLES):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), format="flt", layout="stereo")
            frame.sample_rate, frame.pts = SAMPLE_RATE, self._index * PACKET_SAMPLES
            (packet,) = self._context.encode(frame)
            packets.append((self._index, bytes(packet)))
            self._index += 1
        return packets


class OpusDecoder:
    """Decodes one stream's packets, which must come in order."""

    def __init__(self) -> None:
        self._context = cast(av.AudioCodecContext, av.CodecContext.create("opus", "r"))
        self._context.sample_rate, self._context.layout = SAMPLE_RATE, "stereo"

    def decode(self, data: bytes) -> np.ndarray:
        """Decode one packet to float32 (2, 960). The caller must drop the stream's first PRE_SKIP samples."""
        try:
            (frame,) = self._context.decode(av.Packet(data)) if data else []
        except (av.FFmpegError, ValueError) as error:
            raise InputError(f"these {len(data)} bytes are not an Opus packet") from error
        return frame.to_ndarray()


def encode_voice(samples: np.ndarray, rate: int) -> bytes:
    """Encode mono samples as an Ogg Opus file. No samples give no bytes."""
    if not len(samples):
        return b""
    frame = av.AudioFrame.from_ndarray(samples.clip(-1, 1).astype(np.float32)[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts, data = rate, 0, io.BytesIO()
    # bitexact leaves out the random serial number, so that the same line is the same blob.
    with av.open(data, "w", format="ogg", container_options={"fflags": "+bitexact"}) as file:
        stream = file.add_stream("libopus", SAMPLE_RATE, layout="mono", bit_rate=VOICE_BITRATE)
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return data.getvalue()


def decode_voice(data: bytes) -> np.ndarray:
    """Decode what `encode_voice` made to float32 mono at 48 kHz."""
    return decode_audio(data, SAMPLE_RATE) if data else np.zeros(0, np.float32)
