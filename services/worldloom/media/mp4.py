"""MP4 files from H.264 packets, without encoding them again."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av


class Mp4Muxer:
    """Takes one Annex B access unit for each frame, without B-frames, starting on a key frame."""

    def __init__(self, path: Path, width: int, height: int, fps: int) -> None:
        # faststart puts the index first, so that a player can start before it has the whole file.
        self._file = av.open(f"file:{path}", "w", format="mp4", container_options={"movflags": "+faststart"})
        self._stream = self._file.add_mux_stream("h264", rate=fps, width=width, height=height)
        self._frame_time = Fraction(1, fps)
        self._frames = 0

    def add(self, data: bytes, key_frame: bool) -> None:
        packet = av.Packet(data)
        packet.stream = self._stream
        packet.time_base = self._frame_time
        packet.pts = packet.dts = self._frames
        packet.duration = 1
        packet.is_keyframe = key_frame
        self._file.mux(packet)
        self._frames += 1

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
