"""The picture of one H.264 key frame."""

import av
from PIL import Image


def decode_key_frame(data: bytes) -> Image.Image:
    codec = av.VideoCodecContext.create("h264", "r")
    (frame,) = (*codec.decode(av.Packet(data)), *codec.decode(None))
    return frame.to_image()
