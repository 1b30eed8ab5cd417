"""MP4 files from a world's packets. The H.264 is copied, and the Opus becomes AAC."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.container import OutputContainer

from worldloom.media.aac import AacTrack
from worldloom.media.marking import Provenance
from worldloom.media.opus import PACKET_SAMPLES, PRE_SKIP, OpusDecoder


def open_mp4(path: Path, provenance: Provenance) -> OutputContainer:
    """Start an MP4 file. Every video is written through this, so that each one is marked as generated."""
    # faststart puts the index first, so that a player can start before it has the whole file.
    file = av.open(f"file:{path}", "w", format="mp4", container_options={"movflags": "+faststart"})
    file.metadata.update(provenance.tags)
    return file


class Mp4Muxer:
    """Writes an MP4 file from one Annex B access unit for each frame, without B-frames, starting on a key frame.

    With `sound` it also takes consecutive Opus packets. `skip_samples` is how many of the samples that they decode to
    come before the first picture, besides PRE_SKIP: that picture's sample in the world, less 960 times the first
    packet's index.

    A thread of its own encodes and writes, so an event loop may call `add` and `add_sound`. `close` waits for it.
    """

    def __init__(
        self,
        path: Path,
        width: int,
        height: int,
        fps: int,
        provenance: Provenance,
        sound: bool = False,
        skip_samples: int = 0,
    ) -> None:
        self._file = open_mp4(path, provenance)
        self._stream = self._file.add_mux_stream("h264", rate=fps, width=width, height=height)
        self._frame_time = Fraction(1, fps)
        self._frames = 0
        self._sound = AacTrack(self._file) if sound else None
        self._opus = OpusDecoder()
        self._sample = -PRE_SKIP - skip_samples
        self._writer = ThreadPoolExecutor(1, "mp4")
        self._writes: deque[Future[None]] = deque()

    def add(self, data: bytes, key_frame: bool) -> None:
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.is_keyframe = self._stream, self._frame_time, key_frame
        packet.pts, packet.dts, packet.duration = self._frames, self._frames, 1
        self._frames += 1
        self._write(lambda: self._file.mux(packet))

    def add_sound(self, data: bytes) -> None:
        track, start = self._sound, self._sample
        if track is None:
            raise ValueError("this file was opened without sound")
        self._sample += PACKET_SAMPLES
        self._write(lambda: track.add(self._opus.decode(data), start))

    def close(self) -> None:
        try:
            while self._writes:
                self._writes.popleft().result()
            if self._sound:
                self._sound.flush()
        finally:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._release()

    def _write(self, write: Callable[[], None]) -> None:
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()  # raises what the thread met, such as a full disk
        self._writes.append(self._writer.submit(write))

    def _release(self) -> None:
        self._writer.shutdown(cancel_futures=True)
        self._writes.clear()
        self._sound = None
        self._file.close()
