"""The settings that a world keeps for its whole life, and the limits that hold for every model."""

import math
from dataclasses import dataclass

from worldloom.world.errors import InputError
from worldloom.world.geometry import WAN_GEOMETRY, Geometry

SOLVERS = ("unipc", "dpm++")
MAX_SIDE = 2048
MAX_CHUNK_LENGTH = 64
MAX_STEPS = 200
MAX_WINDOW = 256
MAX_REFERENCE_SIZE = 1024
MAX_FPS = 120
MIN_MEMORY_BUDGET = 4
MAX_SEED = 2**63 - 1


@dataclass(frozen=True)
class Settings:
    """One world's settings. A model that has no use for one leaves it at this default, and declares it fixed."""

    variant: str
    height: int
    width: int
    chunk_length: int  # latent frames generated together
    sink: int = 0  # first latent frames, kept at full resolution
    anchor: int = 1  # latest latent frames, kept at full resolution
    steps: int = 1
    shift: float = 1.0
    guidance: float = 1.0
    solver: str = "unipc"
    negative_prompt: str = ""  # used when guidance is not 1
    yaw_speed: float = 3.0  # degrees per latent frame
    pitch_speed: float = 3.0
    seed: int = 42
    fps: int = 16
    memory_budget: int = MIN_MEMORY_BUDGET  # chunks that memory holds; past it, some are forgotten
    geometry: Geometry = WAN_GEOMETRY  # the model's own, which no user can choose
    window: int = 0  # latent frames that a chunk attends to, its own included; 0 if the memory is not a sliding window
    reference_size: int = 0  # pixels along each side of a reference picture, as the model sees it
    exact_restore: bool = False  # asks it of a model whose restore is otherwise only continuous

    @property
    def guided(self) -> bool:
        return self.guidance != 1

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of a latent frame."""
        return self.height // self.geometry.latent_stride, self.width // self.geometry.latent_stride

    @property
    def latent_seconds(self) -> float:
        """The length of a latent frame's video. The first may be shorter."""
        return self.geometry.frames_per_latent / self.fps

    @property
    def chunk_seconds(self) -> float:
        """The length of a chunk's video. The first chunk may be shorter."""
        return self.chunk_length * self.geometry.frames_per_latent / self.fps

    def first_frame(self, chunk: int) -> int:
        """The index of a chunk's first video frame."""
        return self.geometry.frames(chunk * self.chunk_length)

    def chunks_in(self, seconds: float) -> int:
        """The chunks up to and including the one that reaches this length of video."""
        # A length of whole frames may have been rounded to microseconds on its way here.
        return self.chunk_of(max(1, math.ceil(seconds * self.fps - 1e-3)) - 1) + 1

    def chunk_of(self, frame: int) -> int:
        return self.geometry.latent_of(frame) // self.chunk_length

    def span(self, chunk: int) -> tuple[float, float]:
        """The seconds at which a chunk starts and ends."""
        return self.first_frame(chunk) / self.fps, self.first_frame(chunk + 1) / self.fps


def check_settings(settings: Settings) -> None:
    def require(name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {rule}, not {getattr(settings, name)!r}")

    geometry, length = settings.geometry, settings.chunk_length
    in_range = all(0 < value <= MAX_SIDE for value in vars(geometry).values())
    require("geometry", in_range and geometry.first_latent_frames <= geometry.frames_per_latent <= 64, "a model's")
    size, chunk = geometry.size_multiple, geometry.chunk_multiple
    for name, step, most in (
        ("height", size, MAX_SIDE),
        ("width", size, MAX_SIDE),
        ("chunk_length", chunk, MAX_CHUNK_LENGTH),
    ):
        value = getattr(settings, name)
        require(name, 0 < value <= most and value % step == 0, f"a multiple of {step} from {step} to {most}")
    require("sink", 0 <= settings.sink <= length, f"from 0 to chunk_length ({length})")
    require("anchor", 1 <= settings.anchor <= length, f"from 1 to chunk_length ({length})")
    in_window = length < settings.window <= MAX_WINDOW
    require("window", settings.window == 0 or in_window, f"more than chunk_length ({length}) and at most {MAX_WINDOW}")
    side, most = settings.reference_size, MAX_REFERENCE_SIZE
    require("reference_size", 0 <= side <= most and side % size == 0, f"a multiple of {size} up to {most}")
    require("steps", 0 < settings.steps <= MAX_STEPS, f"from 1 to {MAX_STEPS}")
    for name in ("shift", "yaw_speed", "pitch_speed"):
        require(name, 0 < getattr(settings, name) < math.inf, "finite and positive")
    require("guidance", 0 <= settings.guidance < math.inf, "finite and not negative")
    require("solver", settings.solver in SOLVERS, f"one of {', '.join(SOLVERS)}")
    require("seed", 0 <= settings.seed <= MAX_SEED, f"at most {MAX_SEED}")
    require("fps", 0 < settings.fps <= MAX_FPS, f"from 1 to {MAX_FPS}")
