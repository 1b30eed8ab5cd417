"""The pictures that a shot starts from, as the one file that a world stores: an image, and any references.

An image alone is stored as it is. So journals, forks and world files carry references without knowing of them.
"""

from collections.abc import Collection, Mapping
from typing import Annotated

import msgspec

from worldloom.inputs.images import check_image, image_size
from worldloom.inputs.limits import check_image_bytes
from worldloom.inputs.stills import shrunk
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.settings import MAX_REFERENCE_SIZE, Settings

MAX_REFERENCES = 16
_SIGNATURE = b"worldloom shot\n"  # MessagePack follows it


class ShotPictures(msgspec.Struct, frozen=True):
    """Each picture is a JPEG, PNG or WebP file."""

    image: bytes
    references: Annotated[dict[str, bytes], msgspec.Meta(max_length=MAX_REFERENCES)] = {}


def pack_shot(image: bytes, references: Mapping[str, bytes]) -> bytes:
    return _SIGNATURE + msgspec.msgpack.encode(ShotPictures(image, dict(references))) if references else image


def unpack_shot(data: bytes) -> ShotPictures:
    """Refuse, from their headers alone, pictures of another format or past a limit."""
    if not data.startswith(_SIGNATURE):
        check_image(data)
        return ShotPictures(data)
    check_image_bytes(len(data))
    try:
        shot = msgspec.msgpack.decode(memoryview(data)[len(_SIGNATURE) :], type=ShotPictures)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the image and its references cannot be read: {error}") from error
    check_image(shot.image)
    for name, picture in shot.references.items():
        if max(image_size(picture)) > MAX_REFERENCE_SIZE:
            raise InputError(f"the stored reference {quoted(name)} has a side of more than {MAX_REFERENCE_SIZE} pixels")
    return shot


def stored_reference(data: bytes, settings: Settings) -> bytes:
    """A user's picture as a shot stores it: stretched to the size at which the model sees it."""
    return shrunk(data, settings.reference_size, settings.reference_size, "stretch")


def check_reference_names(names: Collection[str], known: Collection[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        takes = f"it takes {', '.join(known)}" if known else "it takes none with its image"
        raise InputError(f"this model has no reference picture {quoted(unknown[0])}; {takes}")
