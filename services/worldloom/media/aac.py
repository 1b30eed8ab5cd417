"""The sound track of an MP4 file, as AAC, which every player reads."""

from fractions import Fraction

import av
import numpy as np

from worldloom.world.clock import SAMPLE_RATE


class AacTrack:
    """Encodes stereo samples into a new track of an open file."""

    def __init__(self, file: av.container.OutputContainer) -> None:
        self._file = file
        self._stream = file.add_stream("aac", SAMPLE_RATE, layout="stereo")

    def add(self, samples: np.ndarray, start: int) -> None:
        """Add float32 (2, n), whose first sample plays at `start`. Those before the file's start are left out."""
        audible = np.ascontiguousarray(samples[:, max(0, -start) :])
        if audible.size:
            frame = av.AudioFrame.from_ndarray(audible, format="fltp", layout="stereo")
            frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), max(0, start)
            self._file.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self._file.mux(self._stream.encode())
