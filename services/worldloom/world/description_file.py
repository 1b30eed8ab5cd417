"""A world description as a YAML or JSON file, and that file's schema."""

import dataclasses
import difflib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from worldloom.world.description import Subject, WorldDescription, read_description
from worldloom.world.errors import InputError
from worldloom.world.job_text import json_values
from worldloom.world.runs import quoted
from worldloom.world.text_files import read_text

MAX_FILE_BYTES = 256 * 2**10
MAX_DEPTH = 8
_NULLS = ("", "~", "null", "Null", "NULL")
_TRUTHS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def load_description(path: str | os.PathLike[str]) -> WorldDescription:
    try:
        with Path(path).expanduser().open("rb") as file:
            return parse_description(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_description(data: bytes) -> WorldDescription:
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"a description file has at most {MAX_FILE_BYTES // 2**10} KiB")
    documents = [
        document for document in _documents(read_text(data, "description file", "YAML or JSON")) if document is not None
    ]
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError("it should hold one world, with fields such as environment and subjects")
    return tidy_description(documents[0])


def tidy_description(given: Mapping[str, Any]) -> WorldDescription:
    """From the fields of a file, or of a dict that is written like one."""
    fields = _fields(given, WorldDescription, "the world")
    if isinstance(subjects := fields.get("subjects"), list):
        fields["subjects"] = [_subject(subject, number) for number, subject in enumerate(subjects, 1)]
    if isinstance(laws := fields.get("laws"), list | str):
        fields["laws"] = [_text(law) for law in ([laws] if isinstance(laws, str) else laws) if law is not None]
    return read_description(fields)


def description_schema() -> dict[str, Any]:
    definitions = msgspec.json.schema(WorldDescription)["$defs"]
    for definition in definitions.values():
        definition["additionalProperties"] = False
    world = definitions.pop(WorldDescription.__name__)
    world["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **world, "$defs": definitions}


def _documents(text: str) -> list[Any]:
    if not text.lstrip().startswith(("{", "//", "/*")):
        return _yaml_documents(text)
    try:
        return json_values(text)
    except InputError as json_error:
        try:
            return _yaml_documents(text)
        except InputError:
            raise json_error from None


def _yaml_documents(text: str) -> list[Any]:
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            if isinstance(event, yaml.AliasEvent):  # A few of them can stand for gigabytes.
                raise InputError(f"it uses the alias {quoted(event.anchor)}; write the value out")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError("it is nested too deeply")
        return [_plain(node) for node in yaml.compose_all(text, yaml.BaseLoader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cure = "indent with spaces, and quote a text that holds a colon"
        raise InputError(f"line {line} is not YAML ({error.problem}); {cure}") from error
    except yaml.YAMLError as error:
        raise InputError("it holds control characters, so it is not YAML or JSON text") from error


def _plain(node: yaml.Node) -> Any:
    """Scalars stay as written, so that a subject named No is not false."""
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in _NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item) for item in node.value]
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in mapping:
            raise InputError(f"line {key.start_mark.line + 1} repeats a field or has no plain name; keep one")
        mapping[key.value] = _plain(value)
    return mapping


def _fields(given: Mapping[str, Any], kind: Any, owner: str) -> dict[str, Any]:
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
        fields[name] = _text(value)
    return {name: value for name, value in fields.items() if value is not None}


def _subject(given: object, number: int) -> object:
    if not isinstance(given, dict):
        return given
    fields = _fields(given, Subject, f"subject {number}")
    if isinstance(attributes := fields.get("attributes"), dict):
        fields["attributes"] = {str(key).strip(): _text(value) or "" for key, value in attributes.items()}
    if isinstance(player := fields.get("player"), str):
        fields["player"] = _TRUTHS.get(player.lower(), player)
    return fields


def _text(value: Any) -> Any:
    """JSON's numbers and truths read as YAML's do."""
    if isinstance(value, bool | int | float):
        return str(value).lower()
    return value.strip() if isinstance(value, str) else value
