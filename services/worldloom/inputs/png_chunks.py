"""Separating a PNG's picture from its metadata.

Pillow refuses a file whose metadata inflates past 1 MiB, as Photoshop's editing history often does. It also ignores
the cICP chunk, which names the colour space.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

from PIL.PngImagePlugin import MAX_TEXT_CHUNK

SIGNATURE_BYTES = 8
MAX_CHUNKS = 50_000
MAX_PROFILE_BYTES = 16 * 2**20
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
# The only texts that can say which way up the picture is.
_ORIENTING = (b"XML:com.adobe.xmp", b"Raw profile type exif", b"exif")


def without_metadata(data: bytes) -> tuple[bytes, dict[str, Any]]:
    """Return the file less its needless text, and its colour space under the keys of Pillow's `info`."""
    kept: list[bytes | memoryview] = [data[:SIGNATURE_BYTES]]
    info: dict[str, Any] = {}
    wanted = set(_ORIENTING)
    for kind, chunk in _chunks(data):
        body = chunk[8:-4]
        if kind == b"cICP":
            info["nclx_profile"] = {"color_primaries": body[0], "transfer_characteristics": body[1]}
        elif kind == b"iCCP":
            if "icc_profile" not in info:
                info["icc_profile"] = _inflated(bytes(body).partition(b"\0")[2][1:], MAX_PROFILE_BYTES)
        elif kind not in _TEXT:
            kept.append(chunk)
        elif (keyword := bytes(body[:80]).partition(b"\0")[0]) in wanted:
            wanted.remove(keyword)
            if len(body) < MAX_TEXT_CHUNK and _inflates_little(kind, bytes(body[len(keyword) + 1 :])):
                kept.append(chunk)
    return data if sum(map(len, kept)) == len(data) else b"".join(kept), info


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    start = SIGNATURE_BYTES
    for _ in range(MAX_CHUNKS):
        if start + 8 > len(data):
            return
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, memoryview(data)[start : start + length + 12]
        if kind == b"IEND":
            return
        start += length + 12
    raise ValueError(f"it has over {MAX_CHUNKS:,} chunks")


def _inflates_little(kind: bytes, after_keyword: bytes) -> bool:
    if kind == b"zTXt":
        return _inflated(after_keyword[1:], MAX_TEXT_CHUNK) is not None
    if kind == b"iTXt" and after_keyword.startswith(b"\1"):
        return _inflated(after_keyword[2:].split(b"\0", 2)[-1], MAX_TEXT_CHUNK) is not None
    return True


def _inflated(packed: bytes, limit: int) -> bytes | None:
    """Return None for data that is broken or inflates past the limit."""
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(packed, limit)
    except zlib.error:
        return None
    return data if inflater.eof else None
