"""Pictures made small: to keep in a record, to look at, or to send for moderation."""

import io

from PIL import Image

from worldloom.inputs.picture_files import opened_picture
from worldloom.inputs.pictures import cropped, resized
from worldloom.inputs.upright import UprightPicture

MAX_LOSSLESS_BYTES = 256 * 2**10


def shrunk(data: bytes, width: int, height: int, fit: str) -> bytes:
    """Return the picture as a small PNG or JPEG."""
    small = fitted(data, width, height, fit)
    small.save(file := io.BytesIO(), "PNG", compress_level=3)
    if file.tell() > MAX_LOSSLESS_BYTES:
        small.save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return file.getvalue()


def fitted(data: bytes, width: int, height: int, fit: str) -> Image.Image:
    """`fit` is "crop", "stretch", or "within" to keep the picture's shape."""
    with opened_picture(data) as image:
        picture = UprightPicture(image)
        if fit == "within":
            scale = min(1, width / picture.width, height / picture.height)
            width, height = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        everything = (0, 0, picture.width, picture.height)
        return cropped(picture, width, height) if fit == "crop" else resized(picture, width, height, everything)


def jpeg(picture: Image.Image) -> bytes:
    """A file that is good enough to look at."""
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()
