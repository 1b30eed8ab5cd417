"""Turns a picture, given as a file, an array or a Pillow image, into the bytes of an image file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Union, cast

from worldloom.client.extras import needs_extra
from worldloom.client.sources import FileSource, opened, read_at_most
from worldloom.inputs.limits import MAX_IMAGE_BYTES, check_image_bytes
from worldloom.inputs.script import field
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL import Image

ImageSource = Union[FileSource, "NDArray[Any]", "Image.Image"]


def image_bytes(source: ImageSource) -> bytes:
    """A file is sent as it is, and the server checks its format."""
    if hasattr(type(source), "__array_interface__"):  # Arrays and Pillow images both have it.
        with needs_extra("video", "an array or a Pillow image as a picture"):
            from worldloom.client.pixels import as_png
        source = as_png(source)
    with opened(cast(FileSource, source)) as file:
        data = read_at_most(file, MAX_IMAGE_BYTES + 1)
    check_image_bytes(len(data))
    if not data:  # In a reference, the server would read no bytes as "remove it".
        raise InputError("the image is empty; give a picture file, such as a JPEG or a PNG")
    return data


def reference_bytes(references: Mapping[str, ImageSource] | None) -> dict[str, bytes]:
    if not isinstance(references, Mapping | None):
        raise InputError(f"references must be a dict of pictures by name, not {type(references).__name__}")
    files = {}
    for name, picture in (references or {}).items():
        with field(f"reference {quoted(name)}"):
            files[name] = image_bytes(picture)
    return files
