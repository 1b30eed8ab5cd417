"""The worlds that the gallery offers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from worldloom import v1

FOLDER = Path(__file__).parent / "gallery"


@dataclass(frozen=True)
class Example:
    """A start image and a description, from which the page can create a world."""

    id: str
    title: str
    summary: str
    image: bytes
    description: v1.WorldDescription
    third_person: bool = False

    def for_page(self) -> dict[str, Any]:
        perspective = v1.PERSPECTIVE_THIRD_PERSON if self.third_person else v1.PERSPECTIVE_FIRST_PERSON
        world = v1.Session(description=self.description, perspective=perspective)
        return {"id": self.id, "title": self.title, "summary": self.summary, "world": json_format.MessageToDict(world)}


def shipped_examples() -> list[Example]:
    return [_example(**entry) for entry in json.loads((FOLDER / "worlds.json").read_bytes())]


def _example(description: dict[str, Any], **rest: Any) -> Example:
    image = (FOLDER / f"{rest['id']}.png").read_bytes()
    return Example(image=image, description=json_format.ParseDict(description, v1.WorldDescription()), **rest)
