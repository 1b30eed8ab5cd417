"""Where each ability's model comes from: a folder, the models folder, or the Hugging Face hub."""

import importlib.util
import io
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tqdm import tqdm

from worldloom.contract.errands import ABILITIES, Ability, AbilityName
from worldloom.contract.options import StageOptions
from worldloom.world.errors import WorldloomError

Progress = Callable[[int, int], None]  # bytes done, and in all

OFF = "off"
VOICES_REPOSITORY = "rhasspy/piper-voices"
_PIPER_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# No pickles, and none of the other formats that a repository keeps in subfolders.
_FILES, _NOT_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"], ["*/*"]


class MissingModelError(WorldloomError):
    pass


@dataclass(frozen=True)
class Shelf:
    options: StageOptions

    def names(self, ability: AbilityName) -> tuple[str, ...]:
        """The models that it loads. A director at an endpoint loads none."""
        options = self.options
        given = options.voice if ability == "voice" else (getattr(options, f"{ability}_model"),)
        return () if OFF in given or (ability == "director" and options.director_url) else given

    def abilities(self) -> dict[str, Ability]:
        """As far as can be told without loading anything."""
        return {ability: self._ability(ability) for ability in ABILITIES}

    def voices(self) -> dict[str, str]:
        """By the name that subjects give."""
        return {Path(name).name.removesuffix(".onnx"): name for name in self.names("voice")}

    def fetch(self, name: str, progress: Progress) -> Path:
        """A model's folder, or a voice's file."""
        if obstacle := self._obstacle(name):
            raise MissingModelError(obstacle)
        return self._on_disk(name) or _download(name, None, progress)

    def stock(self, name: str, progress: Progress) -> Path:
        """Download it into the models folder, where it appears whole or not at all."""
        if found := self._on_disk(name):
            return found
        if not _is_hub_name(name):
            raise MissingModelError(f"{name} is neither on disk nor a name on the hub")
        home = self._home(name)
        partial = home.with_name(f".{home.name}.partial")  # A second try goes on from what is in it.
        folder = _download(name, partial, progress)
        if folder.is_file():
            folder = folder.parent
        folder.rename(home)
        shutil.rmtree(partial, ignore_errors=True)
        return self.fetch(name, progress)

    def _ability(self, ability: AbilityName) -> Ability:
        if ability == "director" and self.options.director_url and self.options.director_model != OFF:
            return Ability(True, self.options.director_model)
        if not (names := self.names(ability)):
            return Ability(False, "it is turned off")
        if ability == "voice" and not importlib.util.find_spec("piper"):
            return Ability(False, "Piper is not installed; it is in worldloom's extra named voice")
        obstacle = next(filter(None, map(self._obstacle, names)), None)
        return Ability(not obstacle, obstacle or ", ".join(map(shown, names)))

    def _obstacle(self, name: str) -> str | None:
        if self._on_disk(name):
            return None
        if not _is_hub_name(name):
            return f"{shown(name)} is neither on disk nor a name on the hub"
        return f"{name} is not in the models folder; run `worldloom fetch`" if self.options.models_dir else None

    def _on_disk(self, name: str) -> Path | None:
        if (path := Path(name).expanduser()).exists():
            return path
        if self.options.models_dir and _is_hub_name(name) and (home := self._home(name)).is_dir():
            return home / f"{name}.onnx" if _PIPER_NAME.fullmatch(name) else home
        return None

    def _home(self, name: str) -> Path:
        return Path(self.options.models_dir or "").expanduser() / name.replace("/", "--")


def shown(name: str) -> str:
    """Clients are not told the server's paths."""
    return name if _is_hub_name(name) else Path(name).name


def check_url(url: str | None) -> None:
    if url and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
        raise MissingModelError("--director-url must look like http://HOST:PORT/v1")


def _is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name) or _PIPER_NAME.fullmatch(name)) and not name.endswith(".onnx")


def _download(name: str, folder: Path | None, progress: Progress) -> Path:
    from huggingface_hub import snapshot_download

    class Bar(tqdm):
        def __init__(self, *args: Any, **details: Any) -> None:
            super().__init__(*args, **details | {"file": io.StringIO(), "disable": False, "mininterval": 0.2})

        def display(self, *args: Any, **details: Any) -> None:
            if self.unit == "B" and self.n:
                progress(int(self.n), int(max(self.total or 0, self.n)))

    repository, inside, files, others = name, "", _FILES, _NOT_FILES
    if voice := _PIPER_NAME.fullmatch(name):
        inside = f"{voice[2]}/{voice[1]}/{voice[3]}/{voice[4]}/{name}.onnx"
        repository, files, others = VOICES_REPOSITORY, [inside, f"{inside}.json"], []
    try:
        found = snapshot_download(
            repository, local_dir=folder, allow_patterns=files, ignore_patterns=others, tqdm_class=Bar
        )
    except Exception as error:  # The hub's, the HTTP client's and the disk's share no narrower class.
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__
        raise MissingModelError(f"{name} could not be fetched from the hub ({cause})") from error
    if not (path := Path(found, inside)).exists():
        raise MissingModelError(f"{VOICES_REPOSITORY} has no voice {name}")
    return path
