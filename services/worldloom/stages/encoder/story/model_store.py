"""Where each ability's model comes from: a folder, the models folder, or the Hugging Face hub."""

import importlib.util
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tqdm import tqdm

from worldloom.contract.tasks import ABILITIES, Ability, AbilityName
from worldloom.model.hub import DEFAULT_REVISION, Download, DownloadError, Source, hub_errors
from worldloom.stage_options import StageOptions
from worldloom.world.errors import WorldloomError

Progress = Callable[[int, int], None]  # bytes done, and in all

OFF = "off"
VOICES_REPOSITORY = "rhasspy/piper-voices"
# The commits that the default models were tested at. NAME@REVISION chooses another, or pins another model.
COMMITS = {
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "allenai/OLMo-2-0425-1B-Instruct": "48d788eca847d4d7548f375ad03d3c9312f6139e",
    "MoritzLaurer/deberta-v3-large-zeroshot-v2.0": "cf44676c28ba7312e5c5f8f8d2c22b3e0c9cdae2",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    VOICES_REPOSITORY: "787e2bde51f316fdd6727dbe37b765f37c766413",
}
_PIPER_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")
_HUB_NAME = re.compile(rf"(\w[\w.-]*/\w[\w.-]*|{_PIPER_NAME.pattern})(@\w[\w.-]*)?")
# No pickles, and none of the other formats that a repository keeps in subfolders.
_FILES, _NOT_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"), ("*/*",)


class MissingModelError(WorldloomError):
    """A model cannot be found, downloaded or loaded."""


@dataclass(frozen=True)
class ModelStore:
    """Finds and downloads the models that the options name. It loads none of them."""

    options: StageOptions

    def names(self, ability: AbilityName) -> tuple[str, ...]:
        """Return the models that an ability needs here. A director at an endpoint needs none."""
        options = self.options
        given = options.voice if ability == "voice" else (getattr(options, f"{ability}_model"),)
        return () if OFF in given or self._is_remote(ability) else given

    def abilities(self) -> dict[str, Ability]:
        """Say which abilities are available, as far as that can be told without loading a model."""
        return {ability: self._ability(ability) for ability in ABILITIES}

    def voices(self) -> dict[str, str]:
        """Map each voice's short name, which a subject uses, to its name or path in the options."""
        return {Path(_voice_file(name) or name).name.removesuffix(".onnx"): name for name in self.names("voice")}

    def fetch(self, name: str, progress: Progress) -> Path:
        """Return a model's folder or a voice's file. Without a models folder, download it to the hub's cache."""
        if obstacle := self._obstacle(name):
            raise MissingModelError(obstacle)
        try:
            return self._on_disk(name) or _download_to_cache(name, progress)
        except DownloadError as error:
            raise MissingModelError(str(error)) from error

    def install(self, name: str, progress: Progress) -> Path:
        """Download a model into the models folder, where it appears whole or not at all, and then never changes."""
        if found := self._on_disk(name):
            return found
        if not _is_hub_name(name):
            raise MissingModelError(f"{name} is neither on disk nor a name on the hub")
        Download(_source(name), self._home(name), _bar(progress), inside=str(Path(_voice_file(name)).parent)).run()
        return self.fetch(name, progress)

    def _is_remote(self, ability: AbilityName) -> bool:
        return ability in ("director", "judge") and bool(self.options.director_url)

    def _ability(self, ability: AbilityName) -> Ability:
        if self._is_remote(ability) and self.options.director_model != OFF:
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
            return home / Path(_voice_file(name)).name
        return None

    def _home(self, name: str) -> Path:
        return Path(self.options.models_dir or "").expanduser() / name.replace("/", "--")


def shown(name: str) -> str:
    """Return a model's name as clients may see it, which is without the server's paths."""
    return name if _is_hub_name(name) else Path(name).name


def check_url(url: str | None) -> None:
    if url and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
        raise MissingModelError("--director-url must look like http://HOST:PORT/v1")


def _is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not name.endswith(".onnx")


def _source(name: str) -> Source:
    name, _, revision = name.partition("@")
    if voice := _voice_file(name):
        return Source(VOICES_REPOSITORY, revision or COMMITS[VOICES_REPOSITORY], (voice, f"{voice}.json"))
    return Source(name, revision or COMMITS.get(name, DEFAULT_REVISION), _FILES, _NOT_FILES)


def _voice_file(name: str) -> str:
    """Return a voice's path in the voices' repository, or "" if `name` is no voice."""
    voice = _PIPER_NAME.fullmatch(name.partition("@")[0])
    return f"{voice[2]}/{voice[1]}/{voice[3]}/{voice[4]}/{voice[0]}.onnx" if voice else ""


def _download_to_cache(name: str, progress: Progress) -> Path:
    from huggingface_hub import snapshot_download

    source = _source(name)
    with hub_errors(source.repository):
        found = snapshot_download(
            source.repository,
            revision=source.revision,
            allow_patterns=list(source.include),
            ignore_patterns=list(source.exclude),
            tqdm_class=_bar(progress),
        )
    if not (path := Path(found, _voice_file(name))).exists():
        raise MissingModelError(f"{VOICES_REPOSITORY} has no voice {name}")
    return path


def _bar(progress: Progress) -> type[tqdm]:
    class ProgressBar(tqdm):
        def __init__(self, *args: Any, **details: Any) -> None:
            super().__init__(*args, **details | {"file": io.StringIO(), "disable": False, "mininterval": 0.2})

        def display(self, *args: Any, **details: Any) -> None:
            if self.unit == "B" and self.n:
                progress(int(self.n), int(max(self.total or 0, self.n)))

    return ProgressBar
