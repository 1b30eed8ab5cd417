"""From a picture in any form that a caller has it to the bytes of an image file."""

import io
import os

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from worldloom.client.sources import opened
from worldloom.world.errors import InputError
from worldloom.world.images import check_image_bytes
from worldloom.world.pictures import check_picture

ImageSource = str | os.PathLike[str] | bytes | NDArray[np.uint8] | Image.Image


def image_bytes(source: ImageSource) -> bytes:
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.shape[2:] != (3,) or not source.size:
            raise InputError(f"an image array must be uint8 (row, column, RGB), not {source.dtype} {source.shape}")
        source = Image.fromarray(source)
    if isinstance(source, Image.Image):
        picture, encoded = ImageOps.exif_transpose(source), io.BytesIO()
        (picture if picture.mode == "I;16" else picture.convert("RGB")).save(encoded, "PNG", compress_level=1)
        source = encoded.getvalue()
    if not isinstance(source, bytes):
        with opened(source) as file:
            check_image_bytes(os.fstat(file.fileno()).st_size)
            source = file.read()
    check_picture(source)
    return source
