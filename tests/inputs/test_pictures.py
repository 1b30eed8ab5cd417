import contextlib
import io
import os
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from tests.inputs import photos
from tests.inputs.photos import heic, in_adobe, in_p3, oriented, picture_of, png, saved, with_chunk
from worldloom.client.pictures import image_bytes
from worldloom.inputs import upright
from worldloom.inputs.images import decode_image
from worldloom.inputs.limits import MAX_IMAGE_BYTES
from worldloom.inputs.pictures import decode_picture, decoded_bytes, normalised
from worldloom.inputs.stills import shrunk
from worldloom.model.pictures import fitted
from worldloom.world.errors import InputError

COLOURS = [[[200, 60, 60], [70, 200, 70], [60, 60, 200]], [[20, 20, 20], [128, 128, 128], [210, 190, 70]]]
PIXELS = np.array(COLOURS, np.uint8).repeat(32, 0).repeat(32, 1)
PICTURE, GREY = Image.fromarray(PIXELS), PIXELS[..., 0]
PNG = saved(PICTURE, "PNG")
P3, ADOBE = picture_of(in_p3(PIXELS)), picture_of(in_adobe(PIXELS))
P3_NUMBERS = {"color_primaries": 12, "transfer_characteristics": 13}


@pytest.fixture(autouse=True)
def several_bands(monkeypatch):
    monkeypatch.setattr(upright, "BAND_PIXELS", 2000)


def start_of(data):
    """What the encoder reads from the stored picture."""
    return decode_image(normalised(data, 128, 64, "crop"))


def error(data, expected):
    """The largest, at the middle of each patch, away from what lossy codecs do to edges."""
    pixels = start_of(data)
    assert pixels.shape[:2] == expected.shape[:2]
    return np.abs(pixels.astype(int) - np.atleast_3d(expected))[16::32, 16::32].max()


def from_a_camera_set_to_adobe_rgb():
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    return saved(ADOBE, "JPEG", exif=exif)


def avif_with_p3_numbers():
    data = saved(P3, "AVIF")
    assert data.count(b"nclx\0\1") == 1
    return data.replace(b"nclx\0\1", b"nclx\0\x0c")


def png_with_adobe_chromaticities():
    primaries = struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)
    return with_chunk(with_chunk(saved(ADOBE, "PNG"), b"cHRM", primaries), b"gAMA", struct.pack(">I", 45471))


COLOUR_SPACES = {
    "Adobe RGB JPEG": lambda: saved(ADOBE, "JPEG", icc_profile=photos.ADOBE_PROFILE),
    "Adobe RGB by EXIF": from_a_camera_set_to_adobe_rgb,
    "Adobe RGB by cHRM": png_with_adobe_chromaticities,
    "P3 PNG": lambda: saved(P3, "PNG", icc_profile=photos.P3_PROFILE),
    "P3 PNG with alpha": lambda: saved(P3.convert("RGBA"), "PNG", icc_profile=photos.P3_PROFILE),
    "P3 PNG with a palette": lambda: saved(P3.quantize(6), "PNG", icc_profile=photos.P3_PROFILE),
    "P3 PNG with a large profile": lambda: saved(P3, "PNG", icc_profile=photos.P3_PROFILE + bytes(2**21)),
    "P3 PNG by cICP": lambda: with_chunk(saved(P3, "PNG"), b"cICP", bytes([12, 13, 0, 1])),
    "P3 WebP": lambda: saved(P3, "WEBP", icc_profile=photos.P3_PROFILE),
    "P3 AVIF": lambda: saved(P3, "AVIF", icc_profile=photos.P3_PROFILE),
    "P3 AVIF by nclx": avif_with_p3_numbers,
    "P3 HEIC": lambda: heic(in_p3(PIXELS), icc_profile=photos.P3_PROFILE),
    "P3 HEIC by nclx": lambda: heic(in_p3(PIXELS), **P3_NUMBERS),
    "P3 HEIC of 10 bits": lambda: heic(in_p3(PIXELS), 10, **P3_NUMBERS),
    "P3 HEIC in tiles": lambda: heic(in_p3(PIXELS), icc_profile=photos.P3_PROFILE, tile_size=64),
    "PQ HEIC": lambda: heic(photos.in_pq(PIXELS), 10, color_primaries=9, transfer_characteristics=16),
    "HLG HEIC": lambda: heic(photos.in_hlg(PIXELS), 10, color_primaries=9, transfer_characteristics=18),
    "gamma 1.8 PNG": lambda: with_chunk(
        saved(picture_of(photos.linear(PIXELS) ** (1 / 1.8)), "PNG"), b"gAMA", struct.pack(">I", 55556)
    ),
}


@pytest.mark.parametrize("name", COLOUR_SPACES)
def test_a_colour_space_is_converted_to_srgb(name):
    assert error(COLOUR_SPACES[name](), PIXELS) <= (8 if name.startswith(("PQ", "HLG")) else 5)


def test_unconverted_colours_would_be_seen():
    assert error(saved(P3, "PNG"), PIXELS) > 25 < error(saved(ADOBE, "PNG"), PIXELS)


def test_a_grey_profile_is_applied():
    data = saved(picture_of(photos.linear(GREY) ** (1 / 1.8)), "PNG", icc_profile=photos.GREY_PROFILE)
    assert error(data, GREY) <= 3


SAME_PIXELS = {
    "GIF": saved(PICTURE, "GIF", save_all=True, append_images=[PICTURE.rotate(180)]),
    "BMP": saved(PICTURE, "BMP"),
    "animated WebP": saved(PICTURE, "WEBP", save_all=True, append_images=[PICTURE.rotate(180)]),
    "16 bits": png(96, 64, 16, 2, (PIXELS.astype(np.uint16) * 257).astype(">u2")),
    "an sRGB profile": saved(PICTURE, "PNG", icc_profile=photos.SRGB_PROFILE),
    "a broken profile": saved(PICTURE, "PNG", icc_profile=b"nonsense"),
    "another mode's profile": saved(PICTURE, "PNG", icc_profile=photos.GREY_INKS_PROFILE),
    "the usual gamma": with_chunk(PNG, b"gAMA", struct.pack(">I", 45455)),
    "large XMP": with_chunk(PNG, b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b" " * 2**22)),
    "large XMP as zTXt": with_chunk(PNG, b"zTXt", b"XML:com.adobe.xmp\0\0" + zlib.compress(b" " * 2**22)),
    "a large comment at the end": with_chunk(PNG, b"zTXt", b"workflow\0\0" + zlib.compress(b" " * 2**22), last=True),
    "bytes after the end": PNG + b"trailer" * 9,
}


@pytest.mark.parametrize("name", SAME_PIXELS)
def test_an_srgb_picture_keeps_its_exact_pixels(name):
    assert np.array_equal(start_of(SAME_PIXELS[name]), PIXELS)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "AVIF", "HEIC"])
def test_what_is_transparent_is_seen_on_white(kind):
    alpha = np.array([[0, 128, 255]] * 2, np.uint8).repeat(32, 0).repeat(32, 1)[..., None]
    clear = np.concatenate([PIXELS, alpha], -1)
    data = heic(clear / 255) if kind == "HEIC" else saved(Image.fromarray(clear), kind)
    assert error(data, PIXELS * (alpha / 255) + 255 - alpha) <= 3


def test_a_transparent_colour_is_seen_on_white():
    red, palette = GREY == 200, PICTURE.quantize(6)
    for kind in ("GIF", "PNG"):
        data = saved(palette, kind, transparency=palette.getpixel((0, 0)))
        assert error(data, np.where(red[..., None], 255, PIXELS)) == 0
    assert error(saved(PICTURE, "PNG", transparency=(200, 60, 60)), np.where(red[..., None], 255, PIXELS)) == 0
    for scale, kind in ((1, np.uint8), (257, np.uint16)):
        data = saved(Image.fromarray(GREY.astype(kind) * scale), "PNG", transparency=200 * scale)
        assert error(data, np.where(red, 255, GREY)) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright_once(orientation):
    exif = oriented(orientation)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(saved(PICTURE, "PNG", exif=exif)))))
    for data in (*(saved(PICTURE, kind, exif=exif) for kind in ("JPEG", "PNG", "AVIF")), heic(PIXELS / 255, exif=exif)):
        assert error(data, upright) <= 3


@pytest.mark.parametrize("fit", ["crop", "stretch"])
def test_the_model_gets_what_its_own_fit_would_give(fit):
    noise = Image.fromarray(np.random.default_rng(0).integers(40, 216, (150, 200, 3), np.uint8))
    for size, stored_size, most in (((640, 480), (640, 480), 0), ((1400, 1700), (128, 64), 1.6)):
        data = saved(noise.resize(size), "JPEG", exif=oriented(3))
        stored = decode_image(normalised(data, 128, 64, fit))
        assert stored.shape[1::-1] == stored_size
        assert (fitted(stored, 64, 128, fit) - fitted(decode_image(data), 64, 128, fit)).abs().max() <= most / 127.5


@pytest.mark.parametrize(("fit", "shape"), [("crop", (64, 192)), ("stretch", (64, 192)), ("within", (64, 96))])
def test_a_cut_or_a_reference_is_converted_too(fit, shape):
    pixels = decode_image(shrunk(COLOUR_SPACES["P3 HEIC"](), 192, 64, fit))
    assert pixels.shape[:2] == shape and np.abs(pixels[8, 8].astype(int) - PIXELS[0, 0]).max() <= 5


FILES = {
    "CMYK": saved(PICTURE.convert("CMYK"), "JPEG", icc_profile=photos.GREY_INKS_PROFILE),
    "P3 and turned": saved(P3, "JPEG", icc_profile=photos.P3_PROFILE, exif=oriented(6)),
    "transparent": saved(Image.fromarray(np.dstack([PIXELS, GREY])), "PNG"),
    "16-bit grey": saved(Image.fromarray(GREY.astype(np.uint16) * 257), "PNG"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_pillow_image_equals_its_file(name):
    assert np.array_equal(start_of(image_bytes(Image.open(io.BytesIO(FILES[name])))), start_of(FILES[name]))
    assert name != "CMYK" or np.ptp(start_of(FILES[name]), axis=-1).max() <= 2


def test_every_mode_of_pillow_shows_the_picture():
    wide = GREY.astype(np.int32) * 257
    for values in (GREY / np.float32(255), GREY.astype(np.float32), GREY.astype(np.int32), wide, wide.astype(">u2")):
        assert error(image_bytes(Image.fromarray(values)), GREY) == 0
    for mode in ("YCbCr", "HSV", "LAB", "RGBX"):
        assert error(image_bytes(PICTURE.convert(mode)), PIXELS) <= 8
    half_clear = Image.fromarray(np.dstack([PIXELS, np.full_like(GREY, 128)]))
    assert error(image_bytes(half_clear.convert("RGBa")), PIXELS / 2 + 127) <= 2


def test_a_file_may_be_given_in_any_form(tmp_path):
    (path := tmp_path / "a.png").write_bytes(PNG)
    PICTURE.save(just_written := io.BytesIO(), "PNG")
    reading, writing = os.pipe()
    os.write(writing, PNG)
    os.close(writing)
    with path.open("rb") as file, os.fdopen(reading, "rb", buffering=0) as pipe:
        for source in (path, str(path), bytearray(PNG), memoryview(PNG), just_written, file, file, pipe):
            assert image_bytes(source) == PNG
        assert not file.closed


def test_what_is_no_picture_is_named(tmp_path):
    (path := tmp_path / "a.png").write_bytes(PNG)
    with Image.open(path) as unloaded, path.open("rb") as closed:
        pass
    with path.open() as text, (tmp_path / "new").open("wb") as unreadable:
        wrong = {
            "as a path, as bytes": None,
            '"rb"': text,
            "cannot be read": unreadable,
            "the file is closed": closed,
            "its file is closed": unloaded,
            "not a file's path": "a\0",
            "64 MiB": "/dev/zero",
            "black and white are not known": Image.new("F", (2, 2), float("nan")),
            "has pixels": Image.new("RGB", (0, 4)),
        }
        for words, source in wrong.items():
            with pytest.raises(InputError, match=words):
                image_bytes(source)


REFUSED = {
    "30000x30000 and the limit is 70 megapixels": png(30_000, 30_000, 8, 2, []),
    "1x70000000 and the limit is 32,768 pixels a side": png(1, 70_000_000, 8, 0, []),
    "32769x1 and the limit": png(32_769, 1, 8, 0, []),
    "over 50,000 chunks": PNG[:33] + photos.png_chunk(b"none", b"") * 50_000 + PNG[33:],
    "limit is 64 MiB": bytes(MAX_IMAGE_BYTES + 1),
    "too many parts": b"\xff\xd8" + b"\xff\xfe\0\2" * 10**6,
    "progressive scans": saved(PICTURE, "JPEG")[:-2] + b"\xff\xda\0\x08\1\1\0\1\1\0" * 1000,
    "empty": b"",
    "a TIFF": b"II*\0",
    "a video": b"\0\0\0\x18ftypisom",
    "HEIC image is damaged": b"\0\0\0\x18ftypheic",
    "web page": b"<!DOCTYPE html>",
    "git lfs pull": b"version https://git-lfs",
}


@pytest.mark.parametrize("words", REFUSED)
def test_the_header_is_enough_to_refuse(words):
    for check in (decode_picture, decoded_bytes):
        with pytest.raises(InputError, match=words):
            check(REFUSED[words])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damage_gives_a_picture_or_a_refusal():
    dice = random.Random(0)
    files = [COLOUR_SPACES[name]() for name in COLOUR_SPACES if "large" not in name]
    for original in (*files, SAME_PIXELS["GIF"], SAME_PIXELS["BMP"]):
        with pytest.raises(InputError, match="damaged or cut short"):
            decode_picture(original[: len(original) // 4])
        for _ in range(15):
            data = bytearray(original)
            for _ in range(3):
                data[dice.randrange(min(len(data), dice.choice([600, 10**6])))] = dice.randrange(256)
            with contextlib.suppress(InputError):
                assert decode_picture(bytes(data)).shape[2] == 3
