"""Writes docs/world.schema.json, the schema of a world description file."""

import json
from pathlib import Path

from worldloom.inputs.description_file import description_schema

SCHEMA = Path(__file__).parents[1] / "docs" / "world.schema.json"

if __name__ == "__main__":
    SCHEMA.write_text(json.dumps(description_schema(), indent=1) + "\n")
