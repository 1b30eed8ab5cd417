"""How stages are set up. Each name is also a flag and a WORLDLOOM_* variable."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

import msgspec

from worldloom.world.errors import InputError

STAGES = ("encoder", "denoiser", "decoder")
GPU_COUNTS = {"encoder": (1,), "denoiser": tuple(range(1, 9)), "decoder": (1, 2, 4, 8)}  # that each can be split over


@dataclass(frozen=True)
class StageOptions:
    model: str = "pocket"  # or a folder
    variant: tuple[str, ...] = ()  # the variants to load; by default the first one found
    base_dir: str | None = None
    high_noise_model: str | None = None
    low_noise_model: str | None = None
    device: str = "auto"
    gpus: int = 1  # the stage's ranks: one process for each GPU from `device` on, or that many on a CPU
    offload: str = "off"  # "on" or "auto": the text encoder and the idle expert wait in host memory
    precision: str = "auto"
    cache_precision: str = "auto"
    vae_precision: str = "auto"
    backend: str = "auto"
    engine_dir: str | None = None  # of TensorRT; by default in the user's cache
    attention: str = "auto"
    cuda_graphs: bool = False
    threads: int | None = None  # for each stage; by default the model's choice
    cache_gib: float | None = None  # the page pool that all worlds share; by default from the device
    state_ttl: float = 120.0  # seconds of silence after which a stage frees a session
    warm_up: bool = True
    timing_profile: str | None = None
    # The world that a GPU's memory is planned for, as `render` knows it. By default, the model's default one.
    height: int | None = None
    width: int | None = None
    chunk_length: int | None = None
    sink: int | None = None
    anchor: int | None = None
    guidance: float | None = None
    memory_budget: int | None = None
    # The encoder's pretrained models: a name on the hub, a folder, or "off".
    speech_model: str = "openai/whisper-base"
    speech_language: str = "en"
    vision_model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    director_model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    director_url: str | None = None  # of an OpenAI-compatible endpoint, which then has the director's model
    director_key: str | None = field(default=None, repr=False)
    recall_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    voice: tuple[str, ...] = ("en_US-ljspeech-medium", "en_US-john-medium")
    models_dir: str | None = None  # filled by `worldloom fetch`. With it, a server downloads nothing
    story_device: str = "cpu"
    story_threads: int = 1

    @classmethod
    def from_variables(cls, environment: Mapping[str, str]) -> "StageOptions":
        values: dict[str, object] = {}
        for each in fields(cls):
            if text := environment.get(_variable(each.name)):
                values[each.name] = text.split() if isinstance(each.default, tuple) else text
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"a WORLDLOOM_* variable is wrong: {error}") from error

    def with_variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """An environment from which `from_variables` reads exactly these options."""

        def text(value: object) -> str:
            return " ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)

        return {**environment, **{_variable(name): text(value) for name, value in vars(self).items()}}


def _variable(name: str) -> str:
    return f"WORLDLOOM_{name.upper()}"
