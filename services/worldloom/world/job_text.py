"""Job files as people save them, brought to the form that the strict parser reads."""

import json
import re
from collections.abc import Mapping
from typing import Any

from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.text_files import read_text

_FIELDS = ("image_path", "perspective", "action", "prompt_event", "output_name")
_STRING = r'"(?:[^"\\]|\\.)*+"?'  # the end is optional, or an unclosed string would be scanned again and again
# Comments and trailing commas, which editors with a "JSON with comments" mode accept. Strings match first and stay.
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])", re.DOTALL)
_IMAGE_PATH = re.compile(rf'("image_path"\s*:\s*)({_STRING})', re.IGNORECASE)


def read_items(data: bytes) -> list[object]:
    """The items of a job file. A single object is a list of one, and so is each line of JSON Lines."""
    text = _IMAGE_PATH.sub(
        lambda match: match[1] + _escape_backslashes(match[2]), _strict(read_text(data, "job file", "JSON"))
    )
    items = [item for value in _json_values(text) for item in (value if isinstance(value, list) else [value])]
    if not items:
        raise InputError("it holds no jobs; write a JSON list with one object for each video")
    return items


def json_values(text: str) -> list[Any]:
    return _json_values(_strict(text))


def normalise_item(item: Mapping[str, object]) -> dict[str, object]:
    """Forgive what has only one possible meaning."""
    tidy = {key.strip().lower() if key.strip().lower() in _FIELDS else key: value for key, value in item.items()}
    if len(tidy) < len(item):
        raise InputError("a field is given twice, in different case; keep one")
    if isinstance(perspective := tidy.get("perspective"), str):
        tidy["perspective"] = perspective.strip().lower()
    if isinstance(events := tidy.get("prompt_event"), str):
        tidy["prompt_event"] = ",".join(entry for entry in events.split(",") if entry.strip())
    if type(tidy.get("output_name")) is int:
        tidy["output_name"] = str(tidy["output_name"])
    return tidy


def _strict(text: str) -> str:
    for noise in (_COMMENT, _TRAILING_COMMA):
        text = noise.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    return text


def _escape_backslashes(string: str) -> str:
    r"""In a pasted Windows path such as "pictures\trail.jpg", `\t` is a separator and a letter, not a tab."""
    return re.sub(r'(\\[\\/"]|\\u[0-9a-fA-F]{4})|\\', lambda match: match[1] or "\\\\", string)


def _json_values(text: str) -> list[Any]:
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_unique_keys)
    visible = re.compile(r"\S")
    values, end = [], 0
    try:
        while start := visible.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        near = text[error.pos : error.pos + 20].partition("\n")[0]
        cure = 'use straight double quotes (")' if near[:1] in tuple("'“”„‘’") else "check quotes, commas and brackets"
        place = f"at {quoted(near)}" if near else "at the end of the line"
        raise InputError(
            f"line {error.lineno}, column {error.colno} is not JSON ({error.msg.removesuffix(' at')} {place}); {cure}"
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError("it is nested too deeply or holds a huge number; write a JSON list of objects") from error
    return values


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    item: dict[str, Any] = {}
    for key, value in pairs:
        if item.setdefault(key, value) is not value and item[key] != value:
            raise InputError(f"an item has {quoted(key)} twice, with different values; rename or remove one")
    return item
