"""Text files in the encodings and line endings that people's editors write."""

import codecs
import json
import logging
import re

from worldloom.world.errors import InputError

logger = logging.getLogger(__name__)


def read_text(data: bytes, kind: str, form: str) -> str:
    """Messages name the file by `kind` and `form`, such as "job file" and "JSON"."""
    return re.sub("\r\n?", "\n", _decode(data, kind, form)).replace("\ufeff", "").rstrip("\x1a")


def _decode(data: bytes, kind: str, form: str) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        # Western text has an accented letter here and there. Other code pages give runs of them, and are not guessed.
        western = not re.search(rb"[\x80-\xff]{3}|[\x00\x81\x8d\x8f\x90\x9d]", data)
        if western and not data.startswith(codecs.BOM_UTF8):
            logger.warning("The %s is not UTF-8, so it is read as Windows-1252.", kind)
            return data.decode("cp1252")
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 or UTF-16 text; save the file as {form} in UTF-8") from error
