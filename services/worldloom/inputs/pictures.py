"""A user's picture, from the file that comes in to the small plain PNG that a world stores."""

import io
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from worldloom.inputs.picture_files import format_of, opened_picture
from worldloom.inputs.upright import UprightPicture
from worldloom.world.settings import MAX_SIDE

# The encoder fits a picture of up to this size quickly, and without rounding to 8 bits, so it is left to the encoder.
MAX_UNFITTED_PIXELS = 1920 * 1200
_WORKING_BYTES = 48 * 2**20  # for a band's copies, a colour profile and the result


def decoded_bytes(data: bytes) -> int:
    """Check the header, and return the most memory that `normalised` or `shrunk` needs besides `data`."""
    with opened_picture(data) as image:
        per_pixel = format_of(data).bytes_per_pixel
        if image.format == "JPEG":  # One with several scans keeps every coefficient until the last.
            per_pixel += 2 * len(image.getbands())
        pixels = image.width * image.height
        half_resized = 4 * min(pixels, MAX_SIDE * max(image.size))
        return pixels * per_pixel + half_resized + 2 * len(data) + _WORKING_BYTES


def decode_picture(data: bytes) -> NDArray[np.uint8]:
    """Return the pixels as (row, column, RGB), as a viewer shows them. An animation gives its first frame."""
    with opened_picture(data) as image:
        return np.array(UprightPicture(image).whole())


def normalised(data: bytes, width: int, height: int, fit: Literal["crop", "stretch"]) -> bytes:
    """Return a PNG of what a viewer shows, with no metadata. A large picture is also fitted to the world's size."""
    with opened_picture(data) as image:
        picture = UprightPicture(image)
        if picture.width * picture.height <= MAX_UNFITTED_PIXELS:
            return png(picture.whole())
        return png((cropped if fit == "crop" else _stretched)(picture, width, height))


def png(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def cropped(picture: UprightPicture, width: int, height: int) -> Image.Image:
    """Crop to the centre and scale, with the same filter as the encoder's `fitted`."""
    scale = min(picture.height / height, picture.width / width)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (picture.height - rows) // 2, (picture.width - columns) // 2
    return resized(picture, width, height, (left, top, left + columns, top + rows))


def resized(picture: UprightPicture, width: int, height: int, box: tuple[int, int, int, int]) -> Image.Image:
    """Scale what lies in the box (left, top, right, bottom) with a bicubic filter."""
    left, top, right, bottom = box
    narrow = Image.new("RGB", (min(width, right - left), bottom - top))
    for first, band in picture.bands(top, bottom):
        narrow.paste(band.crop((left, 0, right, band.height)).resize((narrow.width, band.height)), (0, first - top))
    return narrow.resize((narrow.width, height)).resize((width, height))


def _stretched(picture: UprightPicture, width: int, height: int) -> Image.Image:
    """Resize as WorldPlay2 does: each pixel comes from its nearest four by four, with no filter."""
    (rows, row_weights), (columns, column_weights) = _taps(picture.height, height), _taps(picture.width, width)
    result = np.zeros((height, width, 3), np.float32)
    for first, band in picture.bands(0, picture.height):
        pixels = np.asarray(band)
        for row, tap in np.argwhere((rows >= first) & (rows < first + band.height)):
            weights = row_weights[row, tap] * column_weights
            result[row] += np.einsum("xt,xtc->xc", weights, pixels[rows[row, tap] - first][columns])
    return Image.fromarray(result.round().clip(0, 255).astype(np.uint8))


def _taps(before: int, after: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return the four sources of each new row or column, and their weights by torch's cubic, where a = -0.75."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    sources = np.floor(centres).astype(np.int64) + np.arange(-1, 3)
    gap = np.abs(sources - centres)
    weights = np.where(gap <= 1, (1.25 * gap - 2.25) * gap**2 + 1, ((3.75 - 0.75 * gap) * gap - 6) * gap + 3)
    return sources.clip(0, before - 1), weights.astype(np.float32)
