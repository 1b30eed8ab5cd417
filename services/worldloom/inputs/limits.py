"""The largest files that a world takes. The SDK checks them too, and it may have no decoder to import."""

from worldloom.world.errors import InputError

MAX_IMAGE_BYTES = 64 * 2**20
MAX_RECORDING_BYTES = 16 * 2**20


def check_image_bytes(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise InputError(
            f"the image is too large: the limit is {MAX_IMAGE_BYTES // 2**20} MiB; scale it down or save it as JPEG"
        )
