"""Decodes a world's stored images to upright 8-bit RGB.

The encoder decodes a stored image again at every restore, so a change to these pixels would change how stored worlds
play on. A user's picture goes through `pictures.normalised` before it is stored.
"""

import contextlib
import io
import re
import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from worldloom.inputs.limits import check_image_bytes
from worldloom.world.errors import InputError

MAX_IMAGE_PIXELS = 70_000_000

# A reader is chosen by signature, so that no other decoder sees a client's bytes. A phone's MPO reads as its first
# JPEG.
_READERS: dict[bytes, type[JpegImageFile | PngImageFile | WebPImageFile]] = {
    rb"\xff\xd8\xff": JpegImageFile,
    rb"\x89PNG\r\n\x1a\n": PngImageFile,
    rb"RIFF....WEBP": WebPImageFile,
}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What the readers raise on malformed bytes.
DAMAGE = (OSError, EOFError, SyntaxError, ValueError, TypeError, LookupError, RuntimeError, struct.error)


def check_image(data: bytes) -> None:
    """Refuse, from the header alone, a stored image of another format or past a limit."""
    image_size(data)


def image_size(data: bytes) -> tuple[int, int]:
    with _opened(data) as image:
        return image.size


def decode_image(data: bytes) -> NDArray[np.uint8]:
    """Return pixels as (row, column, RGB).

    Alpha and RGB profiles are ignored, and an animation gives its first frame.
    """
    with _opened(data) as image:
        image.load()
        turn = upright_turn(image)
        rgb = _to_rgb(image)
        return np.array(rgb if turn is None else rgb.transpose(turn))


def check_image_pixels(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f"the image is {width}x{height} and the limit is {MAX_IMAGE_PIXELS // 10**6} megapixels; scale it down"
        )


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    check_image_bytes(len(data))
    reader = next((reader for signature, reader in _READERS.items() if re.match(signature, data, re.DOTALL)), None)
    if reader is None:
        raise InputError("the image is not a JPEG, PNG or WebP file; a world can store no other kind")
    try:
        with reader(io.BytesIO(data)) as image:
            check_image_pixels(*image.size)
            yield image
    except (*DAMAGE, Image.DecompressionBombError) as error:
        raise InputError(
            f"the {reader.format} image is damaged or cut short ({error}); copy or export it again"
        ) from error


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except DAMAGE:
        return None  # Viewers show a picture with broken metadata as it is stored.


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255. It takes the high byte of 16-bit colour.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    image.info.pop("transparency", None)  # Pillow warns when it drops a palette's alpha.
    return image if image.mode == "RGB" else image.convert("RGB")
