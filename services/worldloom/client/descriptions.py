"""Turns a world description, given as an object, a dict or a file, into the API's message."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from worldloom import v1
from worldloom.client import arguments
from worldloom.client.sources import FileSource, opened, read_at_most
from worldloom.inputs import description_file
from worldloom.v1.descriptions import description_message
from worldloom.world.description import Subject, Trigger, WorldDescription, read_description

DescriptionSource = WorldDescription | Mapping[str, Any] | FileSource

_DEEPEST = 5  # the world, its subjects, a subject, its triggers, a trigger


def load_description(path: FileSource) -> WorldDescription:
    """Read a YAML or JSON file, given by its path, as bytes, or open in binary mode."""
    if isinstance(path, str | os.PathLike):
        return description_file.load_description(arguments.path("a description", path))
    with opened(path) as file:
        return description_file.parse_description(read_at_most(file, description_file.MAX_FILE_BYTES + 1))


def message(source: DescriptionSource) -> v1.WorldDescription:
    if isinstance(source, WorldDescription):
        return description_message(read_description(_plain(source)))
    if isinstance(source, Mapping):
        return description_message(description_file.tidy_description(_plain(source)))
    return description_message(load_description(source))


def _plain(value: Any, depth: int = 0) -> Any:
    """Return a description as dicts and lists, with every text checked."""
    if depth > _DEEPEST + 1:
        raise arguments.wrong("a description's field", "text", value)
    if isinstance(value, WorldDescription | Subject | Trigger):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {arguments.as_text("a field's name", key): _plain(one, depth + 1) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(one, depth + 1) for one in value]
    return arguments.text("the description", value) if isinstance(value, str) else value
