"""Turns an array or a Pillow image into a PNG file."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from worldloom.client.arguments import wrong
from worldloom.inputs.images import DAMAGE
from worldloom.inputs.picture_files import check_picture_size
from worldloom.inputs.pictures import png
from worldloom.inputs.upright import UprightPicture
from worldloom.world.errors import InputError


def as_png(source: object) -> bytes:
    """The picture goes through the conversion that the server would give its file."""
    image = _from_array(source) if isinstance(source, np.ndarray) else source
    if not isinstance(image, Image.Image):
        raise wrong("an image", "a file, a NumPy array or a Pillow image", source)
    check_picture_size(*image.size)
    try:
        return png(UprightPicture(image).whole())
    except (*DAMAGE, AttributeError, AssertionError) as error:  # Pillow raises the last two once its file is closed.
        raise InputError(
            f"the Pillow image cannot be read, so it is damaged or its file is closed ({error!r}); pass the file's path"
        ) from error


def _from_array(array: NDArray[np.uint8]) -> Image.Image:
    if array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
        raise InputError(f"an image array must be uint8 (row, column, RGB), not {array.dtype} {array.shape}")
    return Image.fromarray(array)
