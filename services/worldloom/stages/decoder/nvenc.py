"""The GPU's own H.264 encoder. FFmpeg lists it everywhere and many cards have none, so it is first tried out."""

import logging
from collections.abc import Callable

import av
import numpy as np
from av.video.frame import PictureType

from worldloom.world.clock import VideoFormat

log = logging.getLogger(__name__)

Create = Callable[[str, dict[str, str]], av.VideoCodecContext]

ENCODER = "h264_nvenc"
OPTIONS = {"preset": "p4", "tune": "ull", "zerolatency": "1", "delay": "0", "bf": "0", "forced-idr": "1"}

_trials: dict[tuple[int, int, int], bool] = {}  # by GPU and size


def open_nvenc(create: Create, gpu: int, video: VideoFormat) -> av.VideoCodecContext | None:
    """Open the hardware encoder, or return None if it cannot serve this stream."""
    key, options = (gpu, video.width, video.height), OPTIONS | {"gpu": str(gpu)}
    try:
        if key not in _trials:
            _trials[key] = False
            _try_out(create(ENCODER, options))
            _trials[key] = True
        if not _trials[key]:
            return None
        context = create(ENCODER, options)
        context.open()  # This fails when the card's sessions are all taken.
    except (av.FFmpegError, ValueError) as error:
        log.info("x264 encodes the video, because NVENC does not: %s", error)
        return None
    return context


def _try_out(context: av.VideoCodecContext) -> None:
    """Streams need one packet for each frame, at once, and key frames on demand that a new viewer can start from."""
    grey = np.full((context.height * 3 // 2, context.width), 128, np.uint8)
    for index, key_frame in enumerate((True, False, True)):
        frame = av.VideoFrame.from_ndarray(grey, format="yuv420p")
        frame.pts, frame.pict_type = index, PictureType.I if key_frame else PictureType.NONE
        packets = context.encode(frame)
        if [packet.is_keyframe for packet in packets] != [key_frame]:
            raise ValueError("it holds frames back, or ignores requests for key frames")
    viewer = av.CodecContext.create("h264", "r")
    if not viewer.decode(packets[0]) + viewer.decode(None):
        raise ValueError("its key frames cannot start a stream")
