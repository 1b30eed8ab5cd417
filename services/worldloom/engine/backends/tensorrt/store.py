"""Where an expert's engines lie. An engine suits one set of weights, one kind of GPU and one TensorRT."""

import hashlib
import importlib
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import torch

from worldloom.engine.backends.export import cache_folder
from worldloom.engine.expert import Expert
from worldloom.world.errors import InputError

# A prefill's last block takes its keys and values from the first, which saves a third of the engines.
SEGMENTS = ("before_attention", "after_attention")
# The shapes that every engine takes. More tokens go through it in slices.
MOST_TOKENS, MOST_FRAMES = 8192, 1024
FORMAT = 1  # Raise it when a segment's function or arguments change.
# A folder's name says which products its engines run in FP8. Engines that differ in that must never share one.
FP8_FOLDERS = {"fp8": "fp8-subset", "fp8-all": "fp8"}


def import_tensorrt() -> ModuleType:
    try:
        return importlib.import_module("tensorrt")
    except ImportError as error:
        raise InputError(f"TensorRT cannot be imported ({error}); in a clone: pip install '.[tensorrt]'") from error


@dataclass(frozen=True)
class Engines:
    """The folder that holds one expert's engines."""

    folder: Path

    @classmethod
    def of(
        cls, expert: Expert, weights: tuple[str, int], precision: str, device: torch.device, root: str | None
    ) -> "Engines":
        """`weights` is the fingerprint of the variant, and which of its experts this is."""
        numbers = FP8_FOLDERS.get(precision, str(expert.dtype).removeprefix("torch."))
        card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        named = [card, import_tensorrt().__version__, numbers]
        key = json.dumps([*named, weights, str(expert.config), MOST_TOKENS, MOST_FRAMES, FORMAT])
        name = re.sub(r"[^\w.]+", "-", "-".join([*named, hashlib.sha256(key.encode()).hexdigest()[:16]]))
        return cls((Path(root).expanduser() if root else cache_folder() / "engines") / name)

    def path(self, layer: int, segment: str) -> Path:
        return self.folder / f"{layer:02}-{segment}.engine"

    def missing(self, layers: int) -> list[tuple[int, str]]:
        every = [(layer, segment) for layer in range(layers) for segment in SEGMENTS]
        return [place for place in every if not self.path(*place).is_file()]

    def write(self, layer: int, segment: str, plan: bytes) -> None:
        """Whole or not at all, so that a build which was cut short can go on."""
        path = self.path(layer, segment)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                (partial := Path(scratch) / path.name).write_bytes(plan)
                partial.replace(path)
        except OSError as error:
            raise InputError(f"{path} cannot be written ({error.strerror}); choose another --engine-dir") from error
