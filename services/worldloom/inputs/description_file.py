"""A world description as a YAML or JSON file, and that file's schema."""

import dataclasses
import difflib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from worldloom.inputs.json_text import json_values
from worldloom.inputs.text_files import read_text
from worldloom.inputs.yaml_text import yaml_values
from worldloom.world.description import Subject, Trigger, WorldDescription, read_description
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

Parsed = TypeVar("Parsed")

MAX_FILE_BYTES = 256 * 2**10
_JSON_START = re.compile(r'\s*(\{\s*)?/[/*]|\s*\{\s*["“]')
_COLLECTIONS = ("subjects", "laws", "attributes", "triggers")
_TRUTHS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def load_description(path: str | os.PathLike[str]) -> WorldDescription:
    return load_file(path, parse_description)


def load_file(path: str | os.PathLike[str], parse: Callable[[bytes], Parsed]) -> Parsed:
    try:
        with Path(path).expanduser().open("rb") as file:
            return parse(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_description(data: bytes) -> WorldDescription:
    return tidy_description(one_document(data, "one world, with fields such as environment and subjects"))


def one_document(data: bytes, expected: str) -> dict[str, Any]:
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"a description file has at most {MAX_FILE_BYTES // 2**10} KiB")
    text = read_text(data)
    parse = json_values if _JSON_START.match(text) else yaml_values
    documents = [document for document in parse(text) if document is not None]
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError(f"it should hold {expected}")
    return documents[0]


def tidy_description(given: Mapping[str, Any]) -> WorldDescription:
    """Make a description from the fields of a file, or of a dict that is written like one."""
    fields = _fields(given, WorldDescription, "the world")
    if isinstance(subjects := fields.get("subjects"), list):
        fields["subjects"] = [_subject(subject, number) for number, subject in enumerate(subjects, 1)]
    if isinstance(laws := fields.get("laws"), list | str):
        listed = enumerate([laws] if isinstance(laws, str) else laws, 1)
        fields["laws"] = [_text(law, f"law {number}") for number, law in listed if law is not None]
    elif isinstance(laws, dict):
        raise _colon_refusal(laws, "laws")
    return read_description(fields)


def description_schema() -> dict[str, Any]:
    definitions = msgspec.json.schema(WorldDescription)["$defs"]
    for definition in definitions.values():
        definition["additionalProperties"] = False
    world = definitions.pop(WorldDescription.__name__)
    world["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **world, "$defs": definitions}


def _fields(given: Mapping[str, Any], kind: Any, owner: str) -> dict[str, Any]:
    """Return the fields under their proper names, less the empty ones. Refuse a name that `kind` does not have."""
    known = [field.name for field in dataclasses.fields(kind)]
    fields = {}
    for key, value in given.items():
        if (name := str(key).strip().lower()) == "$schema":
            continue
        if name not in known:
            choices = difflib.get_close_matches(name, known, 1) or known
            raise InputError(f"{owner} has the unknown field {quoted(key)}; use {', '.join(choices)}")
        if name in fields:
            raise InputError(f"{owner} has {name} twice, in different case; keep one")
        nested = name in _COLLECTIONS and not isinstance(value, str)
        fields[name] = value if nested else _text(value, f"{name} of {owner}")
    return {name: value for name, value in fields.items() if value is not None}


def _subject(given: object, number: int) -> object:
    if not isinstance(given, dict):
        return given
    fields = _fields(given, Subject, f"subject {number}")
    if isinstance(attributes := fields.get("attributes"), dict):
        named = {_text(str(key), f"an attribute of subject {number}"): value for key, value in attributes.items()}
        fields["attributes"] = {key: _text(text, f"attribute {quoted(key)}") or "" for key, text in named.items()}
    if isinstance(triggers := fields.get("triggers"), list):
        owner = f"a trigger of subject {number}"
        fields["triggers"] = [_fields(each, Trigger, owner) if isinstance(each, dict) else each for each in triggers]
    if isinstance(player := fields.get("player"), str):
        fields["player"] = _TRUTHS.get(player.lower(), player)
    return fields


def _text(value: Any, name: str) -> Any:
    """Return a value as trimmed text. JSON's numbers and booleans become text, as they do in our YAML."""
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, dict):
        raise _colon_refusal(value, name)
    if isinstance(value, list):
        raise InputError(f"{name} is a list, not text; put the whole text in quotes, with any brackets or dashes")
    if not isinstance(value, str):
        return value
    try:  # JSON writes an emoji as two escapes, and YAML does not join them.
        return value.strip().encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise InputError(f"{name} holds half of a surrogate pair, such as a cut-off emoji; remove it") from None


def _colon_refusal(fields: dict[Any, Any], name: str) -> InputError:
    start = quoted(f"{next(iter(fields), '')}:")
    return InputError(f"{name} is not text, because the colon in {start} makes a field; put the whole text in quotes")
