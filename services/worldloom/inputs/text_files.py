"""Turning the bytes of a user's file into text."""

import webencodings

from worldloom.world.errors import InputError

_CURE = "save the file as UTF-8"


def read_text(data: bytes) -> str:
    """Decode as the WHATWG's standard does: as UTF-8, or as what a byte order mark says. Lines end in "\\n"."""
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text, so the file has another encoding; {_CURE}") from error
    if "\0" in text:
        raise InputError(f"it holds zero bytes, so it is not text or has an encoding such as UTF-32; {_CURE}")
    return text.replace("\r\n", "\n").replace("\r", "\n")
