"""JSON as people write it, with comments and trailing commas, and errors that name the line."""

import io
import re
from typing import Any

import rapidjson

from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

_ERROR = re.compile(r"Parse error at offset (\d+): (.*?)\.?")
_ANOTHER_VALUE = "The document root must not be followed by other values"
_NO_VALUE = "The document is empty"
# RapidJSON's messages for faults inside a string, each with our own wording and its remedy.
_PLAIN_MESSAGES = {
    "Invalid encoding in string": (
        "a text holds a line break or a tab",
        r"close its quote, or write these as \n and \t",
    ),
    "Invalid escape character in string": ("a text holds a single backslash", "double it"),
    "The surrogate pair in string is invalid": (
        "a text holds half of a surrogate pair, such as a cut-off emoji",
        "remove it",
    ),
}


class _Decoder(rapidjson.Decoder):
    """Collects an object's pairs in a list, so that a repeated key does not silently replace the first."""

    def start_object(self) -> list[tuple[str, Any]]:
        return []

    def end_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        item: dict[str, Any] = {}
        for key, value in pairs:
            if item.setdefault(key, value) is not value and item[key] != value:
                raise InputError(f"it has {quoted(key)} twice, with different values; rename or remove one")
        return item


def json_values(text: str) -> list[Any]:
    """Return the values of the text in order. JSON has one, and JSON Lines has one on each line."""
    decode = _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)
    data = text.encode()
    file, start = io.BytesIO(data), 0
    values: list[Any] = []
    while True:
        file.seek(start)
        try:
            return [*values, decode(file, chunk_size=1024)]
        except (RecursionError, ValueError) as error:
            if not (found := _ERROR.fullmatch(str(error))) or isinstance(error, RecursionError):
                raise InputError("it is nested too deeply; check its brackets") from error
            end, problem = start + int(found[1]), found[2]
            if problem == _NO_VALUE:
                return values
            if problem != _ANOTHER_VALUE:
                raise _refusal(text, len(data[:end].decode(errors="ignore")), problem) from error
        values.append(decode(data[start:end]))
        start = end


def _refusal(text: str, position: int, problem: str) -> InputError:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    near = text[position : position + 20].partition("\n")[0]
    cure = 'use straight double quotes (")' if near[:1] in tuple("'“”„‘’") else "check quotes, commas and brackets"
    problem, cure = _PLAIN_MESSAGES.get(problem, (problem[0].lower() + problem[1:], cure))
    place = f"at {quoted(near)}" if near else "at the end of the line"
    return InputError(f"line {line}, column {column} is not JSON ({problem}, {place}); {cure}")
