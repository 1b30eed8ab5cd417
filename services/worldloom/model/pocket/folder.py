"""A folder of pocket's weights, as `worldloom train` writes it."""

import dataclasses
import hashlib
import json
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from worldloom.model.config import ExpertConfig
from worldloom.model.expert import Expert
from worldloom.model.pocket.autoencoder import PocketNetworks
from worldloom.world.errors import InputError

MARKER, AUTOENCODER, EXPERT = "pocket.json", "autoencoder.safetensors", "expert.safetensors"
FORMAT = 1


class WeightsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def config(self) -> ExpertConfig:
        try:
            marker = json.loads((self.path / MARKER).read_bytes())
            if marker["format"] != FORMAT:
                raise ValueError(f"it has format {marker['format']!r}, and this version reads {FORMAT}")
            sizes = {name: tuple(size) if isinstance(size, list) else size for name, size in marker["expert"].items()}
            return ExpertConfig(**sizes)  # type: ignore[arg-type]
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._unreadable(MARKER, error) from error

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(dataclasses.astuple(self.config())).encode())
        for name in (AUTOENCODER, EXPERT):
            try:
                digest.update((self.path / name).read_bytes())
            except OSError as error:
                raise self._unreadable(name, error) from error
        return digest.hexdigest()[:32]

    def networks(self) -> PocketNetworks:
        self._load(networks := PocketNetworks(), AUTOENCODER)
        return networks

    def expert(self) -> Expert:
        self._load(expert := Expert(self.config()), EXPERT)
        return expert

    def save_config(self, config: ExpertConfig) -> None:
        marker = {"format": FORMAT, "expert": dataclasses.asdict(config)}
        self._write(MARKER, (json.dumps(marker, indent=2) + "\n").encode())

    def save(self, name: str, module: nn.Module) -> None:
        """In float16, which halves the wheel."""
        tensors = {key: tensor.cpu().contiguous() for key, tensor in module.state_dict().items()}
        self._write(
            name, save({key: each.half() if each.is_floating_point() else each for key, each in tensors.items()})
        )

    def _write(self, name: str, data: bytes) -> None:
        partial = self.path / f"{name}.partial"
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(data)
            partial.replace(self.path / name)
        except OSError as error:
            raise InputError(f"cannot write {self.path / name}: {error.strerror}") from error

    def _load(self, module: nn.Module, name: str) -> None:
        try:
            module.load_state_dict(load_file(self.path / name))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise self._unreadable(name, error) from error

    def _unreadable(self, name: str, error: Exception) -> InputError:
        cause = " ".join(str(error).split())[:300]
        return InputError(f"cannot load {self.path / name} ({cause}); copy the folder again, or run `worldloom train`")
