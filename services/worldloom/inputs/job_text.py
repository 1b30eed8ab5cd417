"""Job files as people save them, brought to the form that the strict parser reads."""

import re
from collections.abc import Mapping

from worldloom.inputs.json_text import json_values
from worldloom.inputs.text_files import read_text
from worldloom.world.errors import InputError

_FIELDS = ("image_path", "perspective", "action", "prompt_event", "output_name")
_STRING = r'"(?:[^"\\]|\\.)*+"?'  # the end is optional, or an unclosed string would be scanned again and again
_IMAGE_PATH = re.compile(rf'("image_path"\s*:\s*)({_STRING})', re.IGNORECASE)


def read_items(data: bytes) -> list[object]:
    """Return the items of a job file. A single object is a list of one, and so is each line of JSON Lines."""
    text = _IMAGE_PATH.sub(lambda match: match[1] + _escape_backslashes(match[2]), read_text(data))
    items = [item for value in json_values(text) for item in (value if isinstance(value, list) else [value])]
    if not items:
        raise InputError("it holds no jobs; write a JSON list with one object for each video")
    return items


def normalise_item(item: Mapping[str, object]) -> dict[str, object]:
    """Correct the slips that have only one possible meaning, such as the case of a field's name."""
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


def _escape_backslashes(string: str) -> str:
    r"""Double lone backslashes. In a pasted Windows path such as "pictures\trail.jpg", `\t` is not a tab."""
    return re.sub(r'(\\[\\/"]|\\u[0-9a-fA-F]{4})|\\', lambda match: match[1] or "\\\\", string)
