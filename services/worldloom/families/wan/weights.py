"""Files of named tensors, mapped into memory and copied strictly, one tensor at a time."""

import hashlib
import json
import pickle
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from worldloom.world.errors import InputError

# Where a file's tensor goes: one view of the model's, or several that lie side by side along its last dimension.
Slots = dict[str, tuple[Tensor, ...]]

_MAX_HEADER_BYTES = 100_000_000
_SAMPLE = 256


def slot_shape(parts: tuple[Tensor, ...]) -> tuple[int, ...]:
    return (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))


class Weights:
    """One file's named tensors. Every error that it raises names the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        tensors = _read(path)
        for prefix in ("module.", "model."):
            if all(name.startswith(prefix) for name in tensors):
                tensors = {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
        self.tensors = tensors

    def shape(self, name: str, rank: int) -> tuple[int, ...]:
        if name not in self.tensors:
            raise self._missing([name])
        if len(shape := tuple(self.tensors[name].shape)) != rank:
            raise self.error(f"tensor {name} has the shape {shape}, and should have {rank} dimensions")
        return shape

    def check(self, slots: Slots, ignored: Collection[str] = ()) -> None:
        if missing := [name for name in slots if name not in self.tensors]:
            raise self._missing(missing)
        if extra := [name for name in self.tensors if name not in slots and name not in ignored]:
            raise self.error(f"{_listed(extra)} not part of this model; check that it is the right file")
        for name, parts in slots.items():
            tensor = self.tensors[name]
            if tuple(tensor.shape) != slot_shape(parts):
                raise self.error(f"tensor {name} has the shape {tuple(tensor.shape)}, not {slot_shape(parts)}")
            if not tensor.is_floating_point() or tensor.dtype.itemsize == 1:
                raise self.error(f"tensor {name} is {tensor.dtype}; use the published file, not a quantised one")

    @torch.no_grad()
    def copy_into(self, slots: Slots) -> None:
        for name, parts in slots.items():
            pieces = self.tensors[name].split([part.shape[-1] for part in parts], -1)
            for part, piece in zip(parts, pieces, strict=True):
                part.copy_(piece)
                if not part.sum(dtype=torch.float32).isfinite():
                    raise self.error(f"tensor {name} holds values that are not finite; download the file again")

    def fingerprint(self) -> bytes:
        """Digest the names, the shapes and both ends of every tensor. Any training changes it, and it reads little."""
        digest = hashlib.sha256()
        for name, tensor in sorted(self.tensors.items()):
            values = tensor.flatten()
            digest.update(f"{name}{tuple(tensor.shape)}".encode())
            digest.update(torch.cat([values[:_SAMPLE], values[-_SAMPLE:]]).detach().float().numpy().tobytes())
        return digest.digest()

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.path}: {fault}")

    def _missing(self, names: list[str]) -> InputError:
        return self.error(f"{_listed(names)} missing; check that it is the right file, and of the chosen --variant")


def _listed(names: list[str]) -> str:
    return f"tensor {names[0]} is" if len(names) == 1 else f"tensor {names[0]} and {len(names) - 1} more are"


def _read(path: Path) -> dict[str, Tensor]:
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is only a Git LFS pointer; run `git lfs pull` to get the weights")
    return _read_safetensors(path) if start[8:9] == b"{" or path.suffix == ".safetensors" else _read_pickle(path)


def _read_safetensors(path: Path) -> dict[str, Tensor]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path} {_cut_tensor(path) or f'is damaged ({error})'}; download it again") from error


def _cut_tensor(path: Path) -> str | None:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        present = path.stat().st_size - 8 - length
        if not 0 < length < _MAX_HEADER_BYTES:
            return None
        if present < 0:
            return "is cut short within its list of tensors"
        try:
            header = json.loads(file.read(length))
            ends = sorted((entry["data_offsets"][1], name) for name, entry in header.items() if name != "__metadata__")
            return next((f"is cut short at tensor {name}" for end, name in ends if end > present), None)
        except (ValueError, LookupError, TypeError, AttributeError):
            return None


def _read_pickle(path: Path) -> dict[str, Tensor]:
    try:
        content: Any = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:  # On malformed bytes, torch raises whatever its reader trips over.
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise InputError(f"{path} holds pickled code, which is never run; save only its tensors") from error
        raise InputError(f"{path} is cut short or is not a weights file; download it again") from error
    for key in ("generator", "state_dict", "model_state_dict", "model"):
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    if not isinstance(content, Mapping):
        raise InputError(f"{path} holds a {type(content).__name__}, not named tensors; check that it is the right file")
    for name, value in content.items():
        if not isinstance(name, str) or not isinstance(value, Tensor):
            raise InputError(f"{path}: {name!r} is not a tensor; check that it is the right file")
    return dict(content)
