"""A folder of pocket's weights, as `worldloom train` writes it."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from worldloom.engine.config import ExpertConfig
from worldloom.families.pocket.autoencoder import PocketNetworks
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.world.errors import InputError

MARKER, AUTOENCODER, EXPERT = "pocket.json", "autoencoder.safetensors", "expert.safetensors"
FORMAT = 1


class Stint(msgspec.Struct, frozen=True):
    """One phase of training that the weights have been through."""

    phase: str
    seconds: float
    steps: int
    device: str


class Marker(msgspec.Struct, frozen=True, omit_defaults=True):
    """The content of pocket.json: the sizes of the weights, and where they came from."""

    format: int
    expert: ExpertConfig
    kind: Literal["student", "foundation"] = "student"  # sampled in four steps, or in many
    hold: Annotated[float, msgspec.Meta(ge=0)] = 0.0  # see MemoryExpert
    ancestors: dict[str, str] = {}  # the fingerprint of each, with its `meaning`
    training: tuple[Stint, ...] = ()


def makes_features(name: str) -> bool:
    """Whether this tensor of an expert affects stored features. The compressor's output layer comes after them."""
    return name.startswith("memory_compress.") and ".output_layer." not in name


class WeightsFolder:
    """Reads and writes the files of one set of pocket's weights."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def marker(self) -> Marker:
        try:
            marker = json.loads((self.path / MARKER).read_bytes())
            if marker["format"] != FORMAT:
                raise ValueError(f"it has format {marker['format']!r}, and this version reads {FORMAT}")
            ExpertConfig(**marker["expert"])  # It refuses a size that it does not know, where msgspec would skip it.
            return msgspec.convert(marker, Marker)
        except (OSError, ValueError, LookupError, TypeError, msgspec.ValidationError) as error:
            raise self._unreadable(MARKER, error) from error

    def config(self) -> ExpertConfig:
        return self.marker().expert

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(dataclasses.astuple(self.config())).encode())
        for name in (AUTOENCODER, EXPERT):
            digest.update(self._read(name))
        return digest.hexdigest()[:32]

    def meaning(self) -> str:
        """A digest of the networks whose output a stored world holds: the autoencoder and the memory's compressor."""
        digest = hashlib.sha256(self._read(AUTOENCODER))
        try:
            tensors = load_file(self.path / EXPERT)
        except (OSError, SafetensorError) as error:
            raise self._unreadable(EXPERT, error) from error
        for name in sorted(filter(makes_features, tensors)):
            digest.update(tensors[name].numpy().tobytes())
        return digest.hexdigest()[:32]

    def continues(self) -> tuple[str, ...]:
        """The ancestors whose worlds these weights can play on."""
        if not (ancestors := self.marker().ancestors):
            return ()
        meaning = self.meaning()
        return tuple(fingerprint for fingerprint, theirs in ancestors.items() if theirs == meaning)

    def networks(self) -> PocketNetworks:
        self._load(networks := PocketNetworks(), AUTOENCODER)
        return networks

    def expert(self) -> MemoryExpert:
        self._load(expert := MemoryExpert(self.config()), EXPERT)
        return expert

    def save_marker(self, marker: Marker, **changes: Any) -> None:
        text = msgspec.json.encode(msgspec.structs.replace(marker, **changes))
        self._write(MARKER, msgspec.json.format(text) + b"\n")

    def copy_from(self, other: "WeightsFolder", name: str) -> None:
        self._write(name, other._read(name))

    def save(self, name: str, module: nn.Module) -> None:
        """Save a module in float16, which halves the wheel."""
        tensors = {key: tensor.cpu().contiguous() for key, tensor in module.state_dict().items()}
        halved = {key: tensor.half() if tensor.is_floating_point() else tensor for key, tensor in tensors.items()}
        self._write(name, save(halved))

    def _read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise self._unreadable(name, error) from error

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
