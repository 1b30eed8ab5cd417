"""Decodes packets to pixels and sound samples."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from worldloom.client.errors import ApiError
from worldloom.client.types import Frame, Packet
from worldloom.media.opus import OpusDecoder


class FrameDecoder:
    """The H.264 and Opus decoders of one stream. It takes the packets in order, from a key frame on."""

    def __init__(self) -> None:
        self._codec = av.VideoCodecContext.create("h264", "r")
        self._codec.thread_count = 1  # More would hold frames back.
        self._reformatter = VideoReformatter()
        self._opus = OpusDecoder()

    def decode(self, packet: Packet) -> Frame:
        try:
            (picture,) = self._codec.decode(av.Packet(packet.data))
        except (av.FFmpegError, ValueError) as error:
            raise ApiError(f"frame {packet.index} is not one H.264 picture ({error})") from error
        rgb = self._reformatter.reformat(picture, format="rgb24", threads=1)
        samples = [self._opus.decode(audio.data).T for audio in packet.audio]
        return Frame(
            index=packet.index,
            chunk=packet.chunk,
            timestamp=packet.timestamp,
            input_sequence=packet.input_sequence,
            pixels=np.ascontiguousarray(rgb.to_ndarray(), np.uint8),
            subtitles=packet.subtitles,
            action=packet.action,
            pose=packet.pose,
            shot_start_chunk=packet.shot_start_chunk,
            sound=np.concatenate([np.zeros((0, 2), np.float32), *samples]),
            sound_timestamp=packet.audio[0].timestamp if packet.audio else packet.timestamp,
        )


def stacked(pictures: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    return np.stack(pictures)
