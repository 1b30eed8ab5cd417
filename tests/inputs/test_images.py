"""Stored images. Worlds play on from these pixels, so they must never change."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from tests.inputs.photos import P3_PROFILE, png, saved
from worldloom.inputs.images import check_image, decode_image
from worldloom.inputs.limits import MAX_IMAGE_BYTES
from worldloom.world.errors import InputError

COLOURS = np.array([[[200, 30, 30], [30, 200, 30], [30, 30, 200]], [[0, 0, 0], [128, 128, 128], [255, 255, 255]]])
PIXELS = COLOURS.repeat(16, 0).repeat(16, 1).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)


def assert_shows(data, expected):
    check_image(data)
    pixels = decode_image(data)
    assert pixels.dtype == np.uint8 and pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).max() <= (3 if data.startswith(b"\xff\xd8") else 0)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "RGB"), ("PNG", "RGBA"), ("WEBP", "RGB"), ("WEBP", "RGBA")],
)
def test_colour_modes_give_the_same_picture(kind, mode):
    image = PICTURE.convert(mode)
    if mode == "RGBA":
        image.putalpha(77)
    assert_shows(saved(image, kind), PIXELS)


def test_an_rgb_profile_is_ignored():
    assert_shows(saved(PICTURE, "PNG", icc_profile=P3_PROFILE), PIXELS)


def test_a_side_has_no_limit():
    assert_shows(png(40_000, 1, 8, 0, np.full((1, 40_000), 7, np.uint8)), np.full((1, 40_000, 3), 7))


def test_a_palette_with_transparency():
    assert_shows(saved(PICTURE.quantize(6), "PNG", transparency=bytes([0, 128, 255])), PIXELS)


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "L"), ("PNG", "L"), ("PNG", "LA")])
def test_grey(kind, mode):
    assert_shows(saved(Image.fromarray(PIXELS[..., 0]).convert(mode), kind), PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize(("colour_type", "channels"), [(0, [0]), (4, [0, 1]), (2, [0, 1, 2]), (6, [0, 1, 2, 0])])
def test_sixteen_bits_are_scaled_not_clipped(colour_type, channels):
    rows = (PIXELS[..., channels].astype(np.uint16) * 257).astype(">u2")
    assert_shows(png(48, 32, 16, colour_type, rows), PIXELS if len(channels) > 2 else PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_rotation_is_applied(kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = saved(PICTURE, kind, exif=exif)
    assert_shows(data, np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data)))))
    assert decode_image(data).shape[:2] == ((48, 32) if 5 <= orientation <= 8 else (32, 48))


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "MPO"])
def test_several_frames_give_the_first(kind):
    assert_shows(saved(PICTURE, kind, save_all=True, append_images=[PICTURE.rotate(180)]), PIXELS)


def test_a_50_megapixel_photo_is_inside_the_limits():
    assert decode_image(saved(Image.new("L", (8160, 6144), 90), "JPEG")).shape == (6144, 8160, 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (png(30_000, 30_000, 8, 2, []), "30000x30000 and the limit is 70 megapixels"),
        (bytes(MAX_IMAGE_BYTES + 1), "limit is 64 MiB"),
        (saved(PICTURE, "GIF"), "not a JPEG, PNG or WebP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_header_is_enough_to_refuse(data, message):
    with pytest.raises(InputError, match=message):
        check_image(data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_file_cut_short_is_refused(kind):
    data = saved(Image.effect_noise((64, 64), 50), kind)
    with pytest.raises(InputError, match="damaged or cut short"):
        decode_image(data[: len(data) // 2])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.dictionaries(st.integers(0, 700), st.integers(0, 255), max_size=3))
def test_damage_gives_a_picture_or_a_refusal(kind, changes):
    data = bytearray(saved(PICTURE, kind))
    for place, value in changes.items():
        data[place % len(data)] = value
    try:
        assert decode_image(bytes(data)).shape[2] == 3
    except InputError as error:
        assert "the " in str(error) and ";" in str(error)
