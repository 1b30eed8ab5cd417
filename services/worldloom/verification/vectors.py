"""A folder of reference vectors: rollouts.json and rollouts.safetensors."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from worldloom.world.errors import InputError

Positive = Annotated[int, msgspec.Meta(gt=0)]


class ExpertCase(msgspec.Struct, frozen=True):
    """One of WorldPlay2's rollouts: its weights, its job, and any settings that differ from the defaults."""

    weights: str  # a folder beside base/, whose name starts with its variant
    job: dict[str, Any]
    channel_step: Positive = 1
    pixel_step: tuple[Positive, Positive] = (1, 1)
    height: int | None = None
    width: int | None = None
    chunk_length: int | None = None
    sink: int | None = None
    anchor: int | None = None
    yaw_speed: float | None = None
    pitch_speed: float | None = None
    solver: str | None = None
    steps: int | None = None
    shift: float | None = None
    guidance: float | None = None
    negative_prompt: str | None = None

    @property
    def variant(self) -> str:
        return self.weights.split("_")[0]


class WindowCase(msgspec.Struct, frozen=True):
    """One of ABot-World's rollouts."""

    job: dict[str, str]
    height: int
    width: int
    window: int
    reference_size: int
    image: bool = True  # whether it starts from the image
    references: tuple[str, ...] = ()
    decoders: Annotated[tuple[Literal["tae", "vae"], ...], msgspec.Meta(min_length=1)] = ("tae",)
    channel_step: Positive = 1
    pixel_step: tuple[Positive, Positive] = (1, 1)


CaseT = TypeVar("CaseT")


class Index(msgspec.Struct, Generic[CaseT], frozen=True):
    """The content of rollouts.json."""

    tolerance: Annotated[float, msgspec.Meta(gt=0)]
    prompts: dict[str, str]
    rollouts: Annotated[dict[str, CaseT], msgspec.Meta(min_length=1)]
    default_negative_prompt: str | None = None


@dataclass(frozen=True)
class Vectors:
    """A folder's index and its tensors."""

    index: Index[Any]
    path: Path
    tensors: dict[str, NDArray[Any]]

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.tensors:
            raise InputError(f"{self.path}: tensor {name} is missing")
        return self.tensors[name]


def read_vectors(folder: Path) -> Vectors:
    path = folder / "rollouts.json"
    try:
        content = json.loads(path.read_bytes())
        windowed = any("window" in case for case in msgspec.convert(content, Index[dict]).rollouts.values())
        index: Index[Any] = msgspec.convert(content, Index[WindowCase] if windowed else Index[ExpertCase])
        if not math.isfinite(index.tolerance):
            raise ValueError("the tolerance must be finite")
        path = folder / "rollouts.safetensors"
        return Vectors(index, path, load_file(path))
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing; --vectors takes a folder of reference vectors") from error
    except (OSError, ValueError, TypeError, RecursionError, msgspec.ValidationError, SafetensorError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def worst_error(result: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference over the expected values' root mean square. Another shape or a NaN is infinitely wrong."""
    return _relative(result, expected, lambda difference: np.abs(difference).max())


def l2_error(result: NDArray[Any], expected: NDArray[Any]) -> float:
    return _relative(result, expected, _rms)


def _rms(values: NDArray[Any]) -> float:
    return math.sqrt(np.square(values, dtype=np.float64).mean())


def _relative(result: NDArray[Any], expected: NDArray[Any], size: Any) -> float:
    if result.size == expected.size == 0:
        return 0.0
    if result.shape != expected.shape:
        return math.inf
    error = float(size(result.astype(np.float64) - expected)) / (_rms(expected) or 1.0)
    return math.inf if math.isnan(error) else error
