"""MP4 files that ordinary players open: H.264 in 8-bit 4:2:0, with its colours declared."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from worldloom.media.files import whole_file

_BT709 = 1  # H.264's number for its matrix, primaries and transfer


@contextlib.contextmanager
def video_file(path: Path, width: int, height: int, fps: int) -> Iterator[Callable[[NDArray[np.uint8]], None]]:
    """Gives a function that appends an RGB frame, scaled to the size. The file appears only if the block succeeds."""
    with (
        whole_file(path) as partial,
        av.open(f"file:{partial}", "w", format="mp4", container_options={"movflags": "+faststart"}) as file,
    ):
        stream = file.add_stream("libx264", rate=fps, options={"crf": "17", "preset": "veryfast", "g": str(2 * fps)})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        reformatter = VideoReformatter()

        def append(pixels: NDArray[np.uint8]) -> None:
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(pixels, format="rgb24"),
                width,
                height,
                "yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=Interpolation.LANCZOS,
            )
            file.mux(stream.encode(frame))

        yield append
        file.mux(stream.encode())
