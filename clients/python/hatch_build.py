"""Brings the SDK's sources into the client-only distribution, from where the server's package has them."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Everything that worldloom.client imports, under services/worldloom.
SOURCES = """
    __init__.py py.typed client/*.py v1/*.py v1/*.pyi world/*.py
    inputs/__init__.py inputs/limits.py inputs/script.py
    inputs/description_file.py inputs/json_text.py inputs/text_files.py inputs/yaml_text.py
    inputs/colour_spaces.py inputs/images.py inputs/picture_files.py inputs/pictures.py inputs/png_chunks.py
    inputs/upright.py
    media/__init__.py media/audio_files.py media/channels.py media/files.py media/opus.py
"""


class SourcesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("worldloom-client copies its sources, so to edit them install the repository's root")
        if Path(self.root, "PKG-INFO").exists():  # An sdist has the files in place already.
            return
        repository = Path(self.root).parents[1]
        services, protos = repository / "services", repository / "protos"
        if not (services / "worldloom").is_dir():
            raise ValueError("clients/python is built inside the whole repository, whose services/ holds its sources")
        files = {file: services for pattern in SOURCES.split() for file in services.glob(f"worldloom/{pattern}")}
        files |= dict.fromkeys(protos.glob("worldloom/**/*.proto"), protos)
        build_data["force_include"] |= {str(file): file.relative_to(top).as_posix() for file, top in files.items()}
