"""Pictures as cameras and editors save them. The matrices are the published ones, not the product's."""

import io
import itertools
import struct
import zlib

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

# From linear sRGB.
TO_P3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
TO_ADOBE = [[0.7151, 0.2849, 0], [0, 1, 0], [0, 0.0412, 0.9588]]
TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
# Red, green and blue in XYZ under D50, as ICC profiles hold them.
SRGB_XYZ = [[0.4361, 0.2225, 0.0139], [0.3851, 0.7169, 0.0971], [0.1431, 0.0606, 0.7141]]
P3_XYZ = [[0.5151, 0.2412, -0.0011], [0.2920, 0.6922, 0.0419], [0.1571, 0.0666, 0.7841]]
ADOBE_XYZ = [[0.6097, 0.3111, 0.0195], [0.2053, 0.6257, 0.0609], [0.1492, 0.0632, 0.7446]]
D50 = [0.9642, 1, 0.8249]


def linear(pixels):
    levels = np.asarray(pixels) / 255
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


def srgb_curve(light):
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def picture_of(levels):
    return Image.fromarray(np.rint(levels * 255).astype(np.uint8))


def in_p3(pixels):
    return srgb_curve(linear(pixels) @ np.transpose(TO_P3))


def in_adobe(pixels):
    return (linear(pixels) @ np.transpose(TO_ADOBE)) ** (1 / 2.2)


def in_pq(pixels):
    power = (linear(pixels) @ np.transpose(TO_BT2020) * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def in_hlg(pixels):
    scene = (linear(pixels) @ np.transpose(TO_BT2020) * 0.203) ** (1 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def _fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def _curve(light):
    return b"curv" + bytes(4) + struct.pack(">I", len(light)) + np.rint(light * 65535).astype(">u2").tobytes()


def _profile(kinds, tags):
    tags = {b"wtpt": b"XYZ " + bytes(4) + _fixed(*D50), **tags}
    table, body = struct.pack(">I", len(tags)), b""
    for name, data in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(data))
        body += data
    header = struct.pack(">I4xI12s12x4s28x12s48x", 128 + len(table + body), 0x02100000, kinds, b"acsp", _fixed(*D50))
    return header + table + body


def _rgb_profile(colours, light):
    tags = {
        name + b"XYZ": b"XYZ " + bytes(4) + _fixed(*xyz) for name, xyz in zip((b"r", b"g", b"b"), colours, strict=True)
    }
    return _profile(b"mntrRGB XYZ ", tags | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), _curve(light)))


def _grey_inks_profile():
    """Every ink prints as grey, which no conversion without the profile would guess."""
    ramp = bytes(range(256))
    corners = b"".join(bytes([255 - 60 * sum(inks), 128, 128]) for inks in itertools.product((0, 1), repeat=4))
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + _fixed(*np.eye(3).flat) + ramp * 4 + corners + ramp * 3
    return _profile(b"prtrCMYKLab ", {b"A2B0": table})


SRGB_PROFILE = _rgb_profile(SRGB_XYZ, linear(range(256)))
P3_PROFILE = _rgb_profile(P3_XYZ, linear(range(256)))
ADOBE_PROFILE = _rgb_profile(ADOBE_XYZ, np.linspace(0, 1, 256) ** 2.2)
GREY_PROFILE = _profile(b"mntrGRAYXYZ ", {b"kTRC": _curve(np.linspace(0, 1, 256) ** 1.8)})
GREY_INKS_PROFILE = _grey_inks_profile()


def saved(image, kind, **options):
    file = io.BytesIO()
    best = {"lossless": True, "exact": True, "quality": 100, "subsampling": "4:4:4"}
    image.save(file, kind, **best | options)
    return file.getvalue()


def oriented(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


def heic(levels, bits=8, **options):
    """From levels between 0 and 1. An orientation in `exif` is also written as HEIF's own rotation, as phones do."""
    mode, values = "RGBA"[: levels.shape[2]], np.rint(levels * (255 if bits == 8 else 65535))
    values = values.astype(np.uint8 if bits == 8 else np.uint16).tobytes()
    image = pillow_heif.from_bytes(mode + ("" if bits == 8 else ";16"), levels.shape[1::-1], values)
    image.save(file := io.BytesIO(), **{"quality": 95, "chroma": 444, "enc_params": {"preset": "ultrafast"}} | options)
    return file.getvalue()


def phone_photo(picture):
    """Display P3 in 4:2:0, as a grid of tiles that lies on its side."""
    sideways = np.rot90(in_p3(picture))
    return heic(sideways, icc_profile=P3_PROFILE, exif=oriented(6), tile_size=512, chroma=420)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour_type, rows):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    body = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + body + png_chunk(b"IEND", b"")


def with_chunk(data, kind, body, last=False):
    place = -12 if last else 33
    return data[:place] + png_chunk(kind, body) + data[place:]
