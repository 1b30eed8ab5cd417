"""A picture as a viewer shows it: upright, in 8-bit sRGB, and on white where it is transparent."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from worldloom.inputs.colour_spaces import srgb_conversion
from worldloom.inputs.images import upright_turn
from worldloom.world.errors import InputError

BAND_PIXELS = 2**19
_Turn = Image.Transpose
_SIDEWAYS = (_Turn.TRANSPOSE, _Turn.ROTATE_270, _Turn.TRANSVERSE, _Turn.ROTATE_90)
_FROM_THE_FAR_END = (_Turn.ROTATE_180, _Turn.FLIP_TOP_BOTTOM, _Turn.TRANSVERSE, _Turn.ROTATE_90)
_STRAIGHT_ALPHA = {"La": "LA", "RGBa": "RGBA"}


class UprightPicture:
    """Converts a decoded image a band of rows at a time, so that a large photo is never in memory twice."""

    def __init__(self, image: Image.Image) -> None:
        image.load()
        self._image = image
        self._turn = upright_turn(image)
        self.width, self.height = image.size[::-1] if self._turn in _SIDEWAYS else image.size
        self._white = _white_level(image) if image.mode.startswith(("I", "F")) else None
        grey = self._white or image.mode in ("1", "L", "LA", "La")
        self._mode = "L" if grey else "CMYK" if image.mode == "CMYK" else "RGB"
        self._to_srgb = srgb_conversion(image, self._mode)

    def whole(self) -> Image.Image:
        picture = Image.new("RGB", (self.width, self.height))
        for top, band in self.bands(0, self.height):
            picture.paste(band, (0, top))
        return picture

    def bands(self, top: int, bottom: int) -> Iterator[tuple[int, Image.Image]]:
        """Yield the rows from `top` to `bottom` as RGB images, each with the number of its first row."""
        step = max(1, BAND_PIXELS // self.width)
        for first in range(top, bottom, step):
            yield first, self._to_display(self._rows(first, min(first + step, bottom)))

    def _rows(self, top: int, bottom: int) -> Image.Image:
        if self._turn in _FROM_THE_FAR_END:
            top, bottom = self.height - bottom, self.height - top
        box = (top, 0, bottom, self.width) if self._turn in _SIDEWAYS else (0, top, self.width, bottom)
        band = self._image.crop(box)
        return band if self._turn is None else band.transpose(self._turn)

    def _to_display(self, band: Image.Image) -> Image.Image:
        if self._white:
            band = _eight_bit(band, self._white)
        if not band.has_transparency_data:
            return self._to_srgb(band.convert(self._mode))
        band = band.convert(_STRAIGHT_ALPHA.get(band.mode, "RGBA")).convert("RGBA")
        background = Image.new("RGB", band.size, "white")
        background.paste(self._to_srgb(band.convert(self._mode)), mask=band.getchannel("A"))
        return background


def _white_level(image: Image.Image) -> int:
    """Guess the value of white for Pillow's modes I and F, which state no range.

    It is the top of the smallest common range that holds the values.
    """
    if image.mode.startswith("I;16"):
        return 2**16 - 1
    values = np.asarray(image)
    peak = values.max()
    if not (np.isfinite(peak) and peak < 2**16 and values.min() > -peak / 4 - 1e-6):
        raise InputError(
            f"the image's values run from {values.min():g} to {peak:g}, so its black and white are not known; "
            "scale it to 0 to 255"
        )
    # Filters overshoot a little, so a value somewhat above white does not mean the next range.
    return 1 if image.mode == "F" and peak < 2 else 255 if peak < 2 * 255 else 2**16 - 1


def _eight_bit(band: Image.Image, white: int) -> Image.Image:
    values = np.asarray(band)
    levels = values // 256 if white > 255 else np.rint(values * (255 // white))  # Pillow takes a colour's high byte.
    grey = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    if isinstance(clear := band.info.get("transparency"), int):
        grey.putalpha(Image.fromarray(values != clear))
    return grey
