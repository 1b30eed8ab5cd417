"""Writes docs/world.schema.json, the schema of a world description file."""

import json
from pathlib import Path

from worldloom.inputs.description_file import description_schema

if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "world.schema.json").write_text(
        json.dumps(description_schema(), indent=1) + "\n"
    )
