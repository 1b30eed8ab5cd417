"""From packets to pixels."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from worldloom.client.errors import ApiError
from worldloom.client.types import Frame, Packet


class FrameDecoder:
    """Takes a stream's packets in order, from a key frame on."""

    def __init__(self) -> None:
        self._codec = av.VideoCodecContext.create("h264", "r")
        self._codec.thread_count = 1  # More would hold frames back.
        self._reformatter = VideoReformatter()

    def decode(self, packet: Packet) -> Frame:
        try:
            (picture,) = self._codec.decode(av.Packet(packet.data))
        except (av.FFmpegError, ValueError) as error:
            raise ApiError(f"frame {packet.index} is not one H.264 picture ({error})") from error
        rgb = self._reformatter.reformat(picture, format="rgb24", threads=1)
        return Frame(
            index=packet.index,
            chunk=packet.chunk,
            timestamp=packet.timestamp,
            input_sequence=packet.input_sequence,
            pixels=np.ascontiguousarray(rgb.to_ndarray(), np.uint8),
        )
