"""Turns a picture, given as a file, an array or a Pillow image, into the bytes of an image file."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from worldloom.client.sources import FileSource, opened, read_at_most
from worldloom.inputs.images import DAMAGE, MAX_IMAGE_BYTES
from worldloom.inputs.picture_files import check_picture_size
from worldloom.inputs.pictures import check_picture, png
from worldloom.inputs.script import field
from worldloom.inputs.upright import UprightPicture
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

ImageSource = FileSource | NDArray[np.uint8] | Image.Image


def image_bytes(source: ImageSource) -> bytes:
    """A file is sent as it is. An object goes through the conversion that the server would give its file."""
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    if isinstance(source, Image.Image):
        source = _as_file(source)
    with opened(source) as file:
        data = read_at_most(file, MAX_IMAGE_BYTES + 1)
    check_picture(data)
    return data


def _from_array(array: NDArray[np.uint8]) -> Image.Image:
    if array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
        raise InputError(f"an image array must be uint8 (row, column, RGB), not {array.dtype} {array.shape}")
    return Image.fromarray(array)


def _as_file(image: Image.Image) -> bytes:
    check_picture_size(*image.size)
    try:
        return png(UprightPicture(image).whole())
    except (*DAMAGE, AttributeError, AssertionError) as error:  # Pillow raises the last two once its file is closed.
        raise InputError(
            f"the Pillow image cannot be read, so it is damaged or its file is closed ({error!r}); pass the file's path"
        ) from error


def reference_bytes(references: Mapping[str, ImageSource] | None) -> dict[str, bytes]:
    if not isinstance(references, Mapping | None):
        raise InputError(f"references must be a dict of pictures by name, not {type(references).__name__}")
    files = {}
    for name, picture in (references or {}).items():
        with field(f"reference {quoted(name)}"):
            files[name] = image_bytes(picture)
    return files
