"""Prompts, each with the weather that it names."""

import tomllib
from pathlib import Path
from typing import Literal

Wordings = list[tuple[str, str | None]]


def read_wordings(name: Literal["train", "dev", "held-out"]) -> Wordings:
    table = tomllib.loads((Path(__file__).parent / f"{name}.toml").read_text("utf-8"))
    return [(text, None if label == "none" else label) for label, texts in table.items() for text in texts]
