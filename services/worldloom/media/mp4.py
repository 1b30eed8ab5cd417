"""MP4 files from H.264 and Opus packets, without encoding them again."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av

from worldloom.media.opus import PACKET_SAMPLES, PRE_SKIP, SAMPLE_RATE, configure


class Mp4Muxer:
    """Takes one Annex B access unit for each frame, without B-frames, starting on a key frame.

    With `sound` it also takes consecutive Opus packets. `skip_samples` is how many of the samples that they decode to
    come before the first picture, besides PRE_SKIP: that picture's sample in the world, less 960 times the first
    packet's index.
    """

    def __init__(
        self, path: Path, width: int, height: int, fps: int, sound: bool = False, skip_samples: int = 0
    ) -> None:
        # faststart puts the index first, so that a player can start before it has the whole file.
        self._file = av.open(f"file:{path}", "w", format="mp4", container_options={"movflags": "+faststart"})
        self._stream = self._file.add_mux_stream("h264", rate=fps, width=width, height=height)
        self._frame_time = Fraction(1, fps)
        self._frames = 0
        # The encoder of this stream only writes the track's header.
        self._sound = self._file.add_stream("libopus", SAMPLE_RATE) if sound else None
        if self._sound:
            configure(self._sound.codec_context)
        self._sample = -PRE_SKIP - skip_samples  # Times below zero become an edit list, which players skip.

    def add(self, data: bytes, key_frame: bool) -> None:
        self._mux(self._stream, data, self._frame_time, self._frames, 1, key_frame)
        self._frames += 1

    def add_sound(self, data: bytes) -> None:
        if self._sound is None:
            raise ValueError("this file was opened without sound")
        self._mux(self._sound, data, Fraction(1, SAMPLE_RATE), self._sample, PACKET_SAMPLES, True)
        self._sample += PACKET_SAMPLES

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _mux(self, stream: av.stream.Stream, data: bytes, unit: Fraction, time: int, length: int, key: bool) -> None:
        packet = av.Packet(data)
        packet.stream = stream
        packet.time_base = unit
        packet.pts = packet.dts = time
        packet.duration = length
        packet.is_keyframe = key
        self._file.mux(packet)
