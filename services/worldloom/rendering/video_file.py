"""MP4 files that ordinary players open: H.264 in 8-bit 4:2:0, with its colours declared, and AAC."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from worldloom.client import Frame
from worldloom.media.aac import AacTrack
from worldloom.media.files import whole_file
from worldloom.media.marking import Provenance, VideoSigner
from worldloom.media.mp4 import open_mp4
from worldloom.world.clock import SAMPLE_RATE

_BT709 = 1  # H.264's number for its matrix, primaries and transfer


@contextlib.contextmanager
def video_file(
    path: Path,
    width: int,
    height: int,
    fps: int,
    sound: bool,
    provenance: Provenance,
    signer: VideoSigner | None = None,
) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that appends a frame, scaled to the size. The file appears only if the block succeeds."""
    with whole_file(path) as partial:
        with open_mp4(partial, provenance) as file, _encoding(file, width, height, fps, sound) as append:
            yield append
        if signer:
            signer.sign(partial, provenance)


@contextlib.contextmanager
def _encoding(
    file: OutputContainer, width: int, height: int, fps: int, sound: bool
) -> Iterator[Callable[[Frame], None]]:
    stream = file.add_stream("libx264", rate=fps, options={"crf": "17", "preset": "veryfast", "g": str(2 * fps)})
    stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
    codec = stream.codec_context
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
    codec.color_range = ColorRange.MPEG
    track = AacTrack(file) if sound else None
    reformatter = VideoReformatter()

    def append(frame: Frame) -> None:
        picture = reformatter.reformat(
            av.VideoFrame.from_ndarray(frame.pixels, format="rgb24"),
            width,
            height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=Interpolation.LANCZOS,
        )
        file.mux(stream.encode(picture))
        if track and len(frame.sound):
            track.add(frame.sound.T, round(frame.sound_timestamp * SAMPLE_RATE))

    yield append
    file.mux(stream.encode())
    if track:
        track.flush()
