"""Converting to sRGB from the colour space that a picture's file names."""

import functools
import io
import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

from worldloom.inputs.images import DAMAGE

Conversion = Callable[[Image.Image], Image.Image]
Light = NDArray[np.floating]
# The x and y of white, red, green and blue, in the order of a PNG's cHRM chunk.
Primaries = tuple[float, ...]

_D65 = (0.3127, 0.3290)
_SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_ADOBE_RGB = (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_ADOBE_GAMMA = 563 / 256
# HEIC, AVIF and PNG files can name their primaries and their transfer function by the numbers of ITU-T H.273.
_PRIMARIES = {
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),  # PAL
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # NTSC
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # DCI-P3
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # Display P3
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_PQ, _HLG = 16, 18
_HDR_WHITE_NITS = 203  # a white page, by ITU-R BT.2408
_KNEE = 0.75  # HDR light above this share of white is compressed into the rest of sRGB's range.

_LEVELS = np.linspace(0, 1, 256)
_SRGB_LIGHT = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_STEPS = 2**16 - 1
_SRGB_OF_LIGHT = np.interp(np.linspace(0, 1, _STEPS + 1), _SRGB_LIGHT, np.arange(256)).round().astype(np.uint8)


def srgb_conversion(image: Image.Image, mode: str) -> Conversion:
    """Return a function from parts of this image, in the mode L, RGB or CMYK, to RGB images in sRGB."""
    try:
        conversion = _named_conversion(image, mode)
    except (*DAMAGE, ImageCms.PyCMSError):  # Viewers ignore a profile that is broken or is meant for another mode.
        conversion = None
    return conversion if conversion and _changes_colours(conversion, mode) else _as_rgb


def _named_conversion(image: Image.Image, mode: str) -> Conversion | None:
    info = image.info
    if profile := info.get("icc_profile"):
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB").apply
    if numbers := info.get("nclx_profile"):
        primaries, transfer = _PRIMARIES.get(numbers["color_primaries"], _SRGB), numbers["transfer_characteristics"]
        return _matrix_conversion(primaries, _light_of_levels(transfer), hdr=transfer in (_PQ, _HLG))
    if "srgb" not in info and (info.get("gamma") or "chromaticity" in info):
        gamma = 1 / (info.get("gamma") or 1 / 2.2)
        primaries = info.get("chromaticity", _SRGB)
        if abs(gamma - 2.2) < 0.05 and np.allclose(primaries, _SRGB, atol=0.005):  # how programs write sRGB into a PNG
            return None
        return _matrix_conversion(primaries, _LEVELS**gamma)
    # A camera that is set to Adobe RGB embeds no profile. It says so in this tag.
    if image.getexif().get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03":
        return _matrix_conversion(_ADOBE_RGB, _LEVELS**_ADOBE_GAMMA)
    return None


def _changes_colours(conversion: Conversion, mode: str) -> bool:
    """Say whether the conversion is worth making.

    Most profiles are sRGB under some name, and converting by one would only add rounding errors.
    """
    colours = np.array(list(itertools.product(range(0, 256, 17), repeat=3)), np.uint8)
    probe = Image.fromarray(colours[None]).convert(mode)
    return bool(np.abs(np.asarray(conversion(probe), np.int16) - np.asarray(_as_rgb(probe))).max() > 1)


def _as_rgb(part: Image.Image) -> Image.Image:
    return part if part.mode == "RGB" else part.convert("RGB")


def _light_of_levels(transfer: int) -> Light:
    """Return the linear light of each 8-bit level, where 1 is white."""
    if transfer == _PQ:
        root = _LEVELS ** (1 / 78.84375)
        share = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
        return share * 10_000 / _HDR_WHITE_NITS
    if transfer == _HLG:
        bright = (np.exp((_LEVELS - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(_LEVELS <= 0.5, _LEVELS**2 / 3, bright) ** 1.2 * 1000 / _HDR_WHITE_NITS
    return _LEVELS ** _GAMMAS[transfer] if transfer in _GAMMAS else _SRGB_LIGHT


def _matrix_conversion(primaries: Primaries, light: Light, hdr: bool = False) -> Conversion:
    matrix = np.linalg.solve(_to_xyz(_SRGB), _to_xyz(primaries))
    matrix /= matrix.sum(axis=1, keepdims=True)  # White stays white, whatever the white point.
    return functools.partial(_converted, light.astype(np.float32), matrix.T.astype(np.float32), hdr)


def _to_xyz(primaries: Primaries) -> Light:
    x, y = np.reshape(primaries, (4, 2)).T
    if not y[0]:
        raise ValueError("the white point is impossible")
    white, colours = np.split(np.stack([x, y, 1 - x - y]), [1], axis=1)
    return colours * np.linalg.solve(colours, white / y[0]).T


def _converted(light: Light, matrix: Light, hdr: bool, part: Image.Image) -> Image.Image:
    linear = light[np.asarray(_as_rgb(part))] @ matrix
    if hdr:
        peak = np.maximum(linear.max(axis=-1, keepdims=True), _KNEE)
        linear *= (1 - (1 - _KNEE) ** 2 / (peak + 1 - 2 * _KNEE)) / peak
    return Image.fromarray(_SRGB_OF_LIGHT[(linear.clip(0, 1) * _STEPS + 0.5).astype(np.uint16)])
