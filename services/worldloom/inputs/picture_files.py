"""Opening a user's picture file: which formats are read, and the limits that its header must meet."""

import contextlib
import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from worldloom.inputs.images import DAMAGE, check_image_pixels
from worldloom.inputs.limits import check_image_bytes
from worldloom.inputs.png_chunks import without_metadata
from worldloom.world.errors import InputError

MAX_IMAGE_SIDE = 32_768  # wider than a phone's panorama
MAX_HEADER_READS = 20_000
MAX_SCANS = 200  # Encoders write about ten.
_START_OF_SCAN = b"\xff\xda\0"
FORMATS = "JPEG, PNG, WebP, HEIC, AVIF, GIF or BMP"


@dataclass(frozen=True)
class Format:
    """A picture format that is accepted: how to recognise it, how to open it, and what decoding it costs."""

    name: str
    signature: bytes
    open: Callable[[io.BytesIO], Image.Image]
    bytes_per_pixel: int  # the most that its decoder holds at once


class _HeaderLimit(io.BytesIO):
    """A file in memory that refuses to be read too many times.

    Pillow parses headers in Python, so one of millions of tiny parts would slow the whole process for a minute.
    """

    reads_left: float = MAX_HEADER_READS

    def read(self, size: int | None = -1) -> bytes:
        self.reads_left -= 1
        if self.reads_left < 0:
            raise InputError("the image's metadata has too many parts; export it again without metadata")
        return super().read(size)


def _open_jpeg(file: io.BytesIO) -> Image.Image:
    # A scan can take a few bytes, and costs a pass over the whole picture.
    if file.getvalue().count(_START_OF_SCAN) > MAX_SCANS:
        raise InputError(f"the JPEG image has over {MAX_SCANS} progressive scans; export it again")
    return JpegImageFile(file)


def _open_png(file: io.BytesIO) -> Image.Image:
    data, colour_space = without_metadata(file.getvalue())
    image = PngImageFile(io.BytesIO(data))
    image.info.update(colour_space)
    return image


def _open_heic(file: io.BytesIO) -> Image.Image:
    from pillow_heif import HeifImageFile  # 27 MB of libraries, which most processes never need

    return HeifImageFile(file)


def _open_avif(file: io.BytesIO) -> Image.Image:
    from pillow_heif import HeifFile

    image = AvifImageFile(file)
    # Pillow leaves out a colour space that is named by numbers. libheif reads those from the same container.
    with contextlib.suppress(*DAMAGE):
        image.info["nclx_profile"] = HeifFile(file).info.get("nclx_profile")
    return image


# A format is chosen by signature, so that no other decoder sees a client's bytes. A phone's MPO reads as its first
# JPEG.
_FORMATS = (
    Format("JPEG", rb"\xff\xd8\xff", _open_jpeg, 4),
    Format("PNG", rb"\x89PNG\r\n\x1a\n", _open_png, 4),
    Format("WebP", rb"RIFF....WEBP", WebPImageFile, 17),
    Format("AVIF", rb"....ftyp(mif1....(....){0,4}|msf1....(....){0,4})?avi[fs]", _open_avif, 22),
    Format("HEIC", rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)", _open_heic, 26),
    Format("GIF", rb"GIF8[79]a", GifImageFile, 4),
    Format("BMP", rb"BM....\0\0\0\0", BmpImageFile, 4),
)
_OTHER_FORMATS = {
    rb"II\*\0|MM\0\*|....ftypcrx": "a TIFF or camera raw file",
    rb"....ftyp": "a video",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "a JPEG XL file",
    rb"8BPS": "a Photoshop file",
    rb"%PDF": "a PDF file",
    rb"(\xef\xbb\xbf)?\s*<": "an SVG file or a web page",
}


@contextlib.contextmanager
def opened_picture(data: bytes) -> Iterator[Image.Image]:
    """Read the header only. Damage that is found later, inside the block, also becomes an InputError."""
    check_image_bytes(len(data))
    kind = format_of(data)
    try:
        with kind.open(file := _HeaderLimit(data)) as image:
            file.reads_left = math.inf
            check_picture_size(*image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"the {kind.name} image is too large ({error}); scale it down") from error
    except DAMAGE as error:
        cause = " ".join(str(error).split())
        raise InputError(f"the {kind.name} image is damaged or cut short ({cause}); copy or export it again") from error


def check_picture_size(width: int, height: int) -> None:
    check_image_pixels(width, height)
    if max(width, height) > MAX_IMAGE_SIDE:
        raise InputError(
            f"the image is {width}x{height} and the limit is {MAX_IMAGE_SIDE:,} pixels a side; crop it or scale it down"
        )
    if not (width and height):
        raise InputError(f"the image is {width}x{height}; give one that has pixels")


def format_of(data: bytes) -> Format:
    start = data[:64]
    for kind in _FORMATS:
        if re.match(kind.signature, start, re.DOTALL):
            return kind
    if not start:
        raise InputError(f"the image is empty; give a {FORMATS} file")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("the image is only a Git LFS pointer; run `git lfs pull` to get the picture")
    for signature, other in _OTHER_FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"the image is {other}; export it as JPEG or PNG")
    raise InputError(f"the image is not a {FORMATS} file; export it as one of these")
