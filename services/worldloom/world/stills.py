"""An image sent in mid-play, made small enough to keep in a record."""

import io

from PIL import Image, ImageOps

from worldloom.world.images import decode_image

MOST_LOSSLESS_BYTES = 256 * 2**10


def shrunk(data: bytes, width: int, height: int, fit: str) -> bytes:
    """`fit` is "crop", "stretch", or "within" to keep its shape."""
    picture = Image.fromarray(decode_image(data))
    if fit == "within":
        picture.thumbnail((width, height))
    else:
        picture = ImageOps.fit(picture, (width, height)) if fit == "crop" else picture.resize((width, height))
    picture.save(file := io.BytesIO(), "PNG", compress_level=3)
    if file.tell() > MOST_LOSSLESS_BYTES:
        picture.save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return file.getvalue()
