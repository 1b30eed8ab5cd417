"""What a model offers, and the settings that a world keeps for its whole life."""

import dataclasses
import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from worldloom.world.errors import InputError

SOLVERS = ("unipc", "dpm++")
SIZE_MULTIPLE = 64
MAX_SIDE = 2048
MAX_CHUNK_LENGTH = 64
MAX_STEPS = 200
MAX_FPS = 120
MIN_MEMORY_BUDGET = 4
MAX_SEED = 2**63 - 1
PIXEL_FRAMES_PER_LATENT = 4
PIXELS_PER_LATENT = 8


@dataclass(frozen=True)
class Settings:
    variant: str
    height: int
    width: int
    chunk_length: int  # latent frames generated together
    sink: int  # first latent frames, kept at full resolution
    anchor: int  # latest latent frames, kept at full resolution
    steps: int
    shift: float
    guidance: float
    solver: str
    negative_prompt: str  # used when guidance is not 1
    yaw_speed: float  # degrees per latent frame
    pitch_speed: float
    seed: int
    fps: int
    memory_budget: int  # chunks that memory holds; past it, some are forgotten

    @property
    def guided(self) -> bool:
        return self.guidance != 1

    def first_frame(self, chunk: int) -> int:
        """The index of a chunk's first pixel frame."""
        return pixel_frames(chunk * self.chunk_length)

    def chunk_of(self, frame: int) -> int:
        return -(-frame // PIXEL_FRAMES_PER_LATENT) // self.chunk_length

    def span(self, chunk: int) -> tuple[float, float]:
        """The seconds at which a chunk starts and ends."""
        return self.first_frame(chunk) / self.fps, self.first_frame(chunk + 1) / self.fps


def pixel_frames(latent_frames: int) -> int:
    """Latent frame 0 gives one pixel frame and every later one gives four."""
    return max(0, PIXEL_FRAMES_PER_LATENT * (latent_frames - 1) + 1)


@dataclass(frozen=True)
class Variant:
    defaults: Settings
    fixed: frozenset[str]  # settings that these weights were trained for and that cannot change
    fingerprint: str  # of the weights
    # Earlier weights whose worlds these can play on, because latents and memory features mean the same to both.
    continues: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelSpec:
    name: str
    description: str
    variants: dict[str, Variant]  # the first is the default
    max_latent_frames: int = 1024  # the range of time positions that the weights know
    quantised_look: bool = False  # turns only by whole multiples (-1, 0, 1) of its speeds
    replay_latent_frames: int = 96  # how far back the decoder and the low-resolution encoder reach, together
    experts: int = 2  # networks with a cache of their own
    emulation: str = ""  # the timing profile that its stages are slowed to, if any
    prompt_tokens: int = 0  # that its text encoder reads, or 0 if it has no such limit

    def has(self, fingerprint: str) -> bool:
        return any(fingerprint in (variant.fingerprint, *variant.continues) for variant in self.variants.values())

    def replay_chunks(self, settings: Settings) -> int:
        """Chunks that a decoder opened in mid-world must replay before its results are exact."""
        return -(-self.replay_latent_frames // settings.chunk_length) + 1

    def settings(self, chosen: Mapping[str, Any]) -> Settings:
        """A variant's defaults with the user's choices applied and checked. None means "not chosen"."""
        choices = {name: value for name, value in chosen.items() if value is not None}
        name = choices.get("variant") or next(iter(self.variants))
        if name not in self.variants:
            raise InputError(f"variant {name!r} is not served by {self.name}; choose from: {', '.join(self.variants)}")
        variant = self.variants[name]
        choices["variant"] = name
        if not choices.get("negative_prompt"):
            choices.pop("negative_prompt", None)
        if choices.get("seed", 0) < 0:
            choices["seed"] = secrets.randbits(31)
        for setting in sorted(variant.fixed & choices.keys()):
            if choices[setting] != (value := getattr(variant.defaults, setting)):
                raise InputError(f"{setting} is fixed at {value} for {self.name} ({name}), not {choices[setting]}")
        settings = dataclasses.replace(variant.defaults, **choices)
        most = self.max_latent_frames // max(settings.chunk_length, 1) - 1  # the chunk being made needs positions too
        if "memory_budget" not in choices:
            settings = dataclasses.replace(settings, memory_budget=min(settings.memory_budget, most))
        check_settings(settings)
        if not MIN_MEMORY_BUDGET <= settings.memory_budget <= most:
            raise InputError(
                f"memory_budget must be from {MIN_MEMORY_BUDGET} to {most} chunks, not {settings.memory_budget}"
            )
        return settings


def check_size(height: int, width: int) -> None:
    for name, side in (("height", height), ("width", width)):
        if not 0 < side <= MAX_SIDE or side % SIZE_MULTIPLE:
            raise InputError(
                f"{name} must be a multiple of {SIZE_MULTIPLE} from {SIZE_MULTIPLE} to {MAX_SIDE}, not {side}"
            )


def check_settings(settings: Settings) -> None:
    def require(name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {rule}, not {getattr(settings, name)!r}")

    check_size(settings.height, settings.width)
    length = settings.chunk_length
    require("chunk_length", 0 < length <= MAX_CHUNK_LENGTH and length % 2 == 0, f"even, from 2 to {MAX_CHUNK_LENGTH}")
    require("sink", 0 <= settings.sink <= length, f"from 0 to chunk_length ({length})")
    require("anchor", 1 <= settings.anchor <= length, f"from 1 to chunk_length ({length})")
    require("steps", 0 < settings.steps <= MAX_STEPS, f"from 1 to {MAX_STEPS}")
    for name in ("shift", "yaw_speed", "pitch_speed"):
        require(name, 0 < getattr(settings, name) < math.inf, "finite and positive")
    require("guidance", 0 <= settings.guidance < math.inf, "finite and not negative")
    require("solver", settings.solver in SOLVERS, f"one of {', '.join(SOLVERS)}")
    require("seed", 0 <= settings.seed <= MAX_SEED, f"at most {MAX_SEED}")
    require("fps", 0 < settings.fps <= MAX_FPS, f"from 1 to {MAX_FPS}")
