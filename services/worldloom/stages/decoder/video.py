"""Frames become packets, one for one, with no delay."""

import os
from fractions import Fraction
from typing import Any, cast

import av
import torch
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from torch import Tensor

from worldloom.contract.messages import Codec, EncodedFrame
from worldloom.model.pictures import to_rgb
from worldloom.stages.decoder.nvenc import open_nvenc
from worldloom.stages.decoder.overlap import HostCopy
from worldloom.world.clock import VideoFormat
from worldloom.world.settings import Settings

BITS_PER_PIXEL = 0.5  # 3 Mbit/s at 832x448 and 16 frames a second
LEAST_DEFAULT_BITRATE = 400_000  # Small frames are watched enlarged.
ENLARGED_BITS_PER_PIXEL = 0.15
QUICK_PIXELS = 500_000  # in a frame, from which x264 takes its fastest preset
MOST_SLICES, PIXELS_PER_SLICE = 4, 150_000
KEY_FRAME_SECONDS = 4
BT709 = 1  # in FFmpeg's lists of primaries, transfer curves and matrices
_LOSSY_COLOURS: dict[str, Any] = {
    "format": "yuv420p",
    "dst_colorspace": Colorspace.ITU709,
    "dst_color_range": ColorRange.MPEG,
}


class VideoEncoder:
    """Owns one stream's codec context. It crops, scales and encodes frames to the delivered format."""

    def __init__(
        self,
        settings: Settings,
        codec: Codec,
        delivery: VideoFormat = VideoFormat(),
        device: torch.device | None = None,
    ) -> None:
        """`device` is where the frames will come from, if that is not the CPU."""
        self.video, self.codec = delivery.filled(settings), codec
        self._gpu = device if device and device.type == "cuda" else None
        # Beside a GPU the cores are idle, so each takes a slice of every frame. That adds no delay.
        slices = min(MOST_SLICES, os.cpu_count() or 1, self.video.width * self.video.height // PIXELS_PER_SLICE)
        self._threads = max(1, slices) if self._gpu else 1
        generated, delivered = (each.height * each.width * each.fps for each in (settings, self.video))
        bits = min(BITS_PER_PIXEL * delivered, max(BITS_PER_PIXEL * generated, ENLARGED_BITS_PER_PIXEL * delivered))
        self.bitrate = max(LEAST_DEFAULT_BITRATE, int(bits))
        self._context: av.VideoCodecContext | None = None
        self._reformatter = VideoReformatter()

    def set_bitrate(self, bitrate: int) -> None:
        """A change starts with a key frame, because the encoder is opened anew."""
        if self.codec == "h264" and bitrate != self.bitrate:
            self.bitrate, self._context = bitrate, None

    def encode(self, frames: Tensor, first: int, key_frame: bool) -> list[EncodedFrame]:
        """Frames are (3, time, row, column), and `first` is the index of the first."""
        return self.compress(self.download(frames), first, key_frame)

    def download(self, frames: Tensor) -> HostCopy:
        """The device's half of `encode`."""
        return HostCopy(frames.float().transpose(0, 1) if self.codec == "float" else to_rgb(self._cropped(frames)))

    def compress(self, frames: HostCopy, first: int, key_frame: bool) -> list[EncodedFrame]:
        """The host's half, which may run on another thread."""
        numbered = enumerate(frames.result().numpy(), first)
        if self.codec == "float":
            return [EncodedFrame(index, True, frame.tobytes()) for index, frame in numbered]
        context = self._context = self._context or self._open()
        packets = []
        for index, rgb in numbered:
            frame = self._reformatter.reformat(
                av.VideoFrame.from_ndarray(rgb, format="rgb24"),
                self.video.width,
                self.video.height,
                interpolation=Interpolation.BILINEAR if rgb.shape[1] == self.video.width else Interpolation.BICUBIC,
                threads=self._threads,
                **(_LOSSY_COLOURS if self.codec == "h264" else {}),
            )
            frame.pts = index
            frame.pict_type = PictureType.I if key_frame and index == first else PictureType.NONE
            (packet,) = context.encode(frame)
            packets.append(EncodedFrame(index, packet.is_keyframe, bytes(packet)))
        return packets

    def _cropped(self, frames: Tensor) -> Tensor:
        """Crop the frames to the delivered shape, about their centre."""
        rows, columns = frames.shape[-2:]
        scale = min(rows / self.video.height, columns / self.video.width)
        top, left = round((rows - self.video.height * scale) / 2), round((columns - self.video.width * scale) / 2)
        top, left = min(top, (rows - 1) // 2), min(left, (columns - 1) // 2)
        return frames[..., top : rows - top, left : columns - left]

    def _open(self) -> av.VideoCodecContext:
        x264 = {"tune": "zerolatency", "forced-idr": "1", "x264-params": "repeat-headers=1:scenecut=0"}
        if self.codec == "h264_lossless":
            context = self._create("libx264rgb")
            context.pix_fmt, context.options = "rgb24", x264 | {"preset": "ultrafast", "qp": "0"}
            return context
        hardware = open_nvenc(self._lossy, self._gpu.index, self.video) if self._gpu else None
        preset = "ultrafast" if self.video.width * self.video.height >= QUICK_PIXELS else "superfast"
        return hardware or self._lossy("libx264", x264 | {"preset": preset})

    def _lossy(self, encoder: str, options: dict[str, str]) -> av.VideoCodecContext:
        context = self._create(encoder)
        context.pix_fmt, context.bit_rate, context.color_range = "yuv420p", self.bitrate, ColorRange.MPEG
        context.colorspace = context.color_primaries = context.color_trc = BT709
        # Constrained baseline is what every WebRTC peer decodes.
        rate = {"maxrate": str(self.bitrate), "bufsize": str(self.bitrate // 2)}
        context.options = options | rate | {"profile": "baseline"}
        return context

    def _create(self, encoder: str) -> av.VideoCodecContext:
        context, video = cast(av.VideoCodecContext, av.CodecContext.create(encoder, "w")), self.video
        context.width, context.height = video.width, video.height
        context.framerate, context.time_base = Fraction(video.fps), Fraction(1, video.fps)
        context.gop_size = KEY_FRAME_SECONDS * video.fps
        context.thread_count, context.thread_type = self._threads, "SLICE"
        return context
