"""How stages are set up."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import msgspec

from worldloom.flags import flag, positive_flag
from worldloom.world.errors import InputError

STAGES = ("encoder", "denoiser", "decoder")
# The numbers of GPUs that each stage can be split over.
GPU_COUNTS = {"encoder": (1,), "denoiser": tuple(range(1, 9)), "decoder": (1, 2, 4, 8)}
_PRECISIONS = ("auto", "float32", "bfloat16")
_PRETRAINED = "NAME|PATH|off"  # NAME is on the Hugging Face hub


@dataclass(frozen=True)
class ModelOptions:
    """Which world model a stage loads, and how it runs that model."""

    model: str = flag("pocket", "An installed model family, or a weights folder.", "NAME|DIR")
    variant: tuple[str, ...] = flag((), "Such as WorldPlay2's fast, ar or bi. Repeat it to serve several.", "NAME")
    base_dir: str | None = flag(None, "WorldPlay2's Wan2.2-I2V-A14B folder, if it is not under --model.", "DIR")
    high_noise_model: str | None = flag(None, "WorldPlay2's high-noise expert, if it is not under --model.", "FILE")
    low_noise_model: str | None = flag(None, "WorldPlay2's low-noise expert, if it is not under --model.", "FILE")
    device: str = flag("auto", "Where the stages compute.", "auto|cpu|cuda[:N]")
    gpus: int = flag(
        1,
        "GPUs that the denoiser, or the one `worldloom stage`, is split over. On a CPU, processes.",
        min=1,
        max=max(GPU_COUNTS["denoiser"]),
    )
    precision: str = flag(
        "auto",
        "The denoiser's precision. auto is bfloat16 on a GPU and float32 on a CPU. fp8 covers the matrix products "
        "that the model's authors chose, and fp8-all every large one.",
        choices=(*_PRECISIONS, "fp8", "fp8-all"),
    )
    cache_precision: str = flag("auto", "fp8 halves the attention cache's memory.", choices=("auto", "fp8"))
    vae: str = flag(
        "auto",
        "The decoder: tiny is far faster and a little softer. auto is tiny for ABot-World and wan for WorldPlay2.",
        choices=("auto", "tiny", "wan"),
    )
    vae_precision: str = flag("auto", "auto is bfloat16 on a GPU, unless --precision is float32.", choices=_PRECISIONS)
    backend: str = flag(
        "auto",
        "What runs the denoiser's token-wise segments.",
        choices=("auto", "torch", "onnx", "compile", "tensorrt"),
    )
    engine_dir: str | None = flag(None, "Where `compile` keeps TensorRT's engines. By default in ~/.cache.", "DIR")
    attention: str = flag(
        "auto",
        "PyTorch's attention, ONNX Runtime's, our paged GPU kernel, cuDNN, FlashAttention-4, or the quantised "
        "SageAttention for Hopper. On a GPU, auto races all that are installed, except sage.",
        choices=("auto", "library", "onnx", "kernel", "cudnn", "flash4", "sage"),
    )
    cuda_graphs: bool = flag(False, "Replay the denoiser's segments as CUDA graphs, at the default size.")
    threads: int | None = flag(None, "CPU threads for each stage. By default the model chooses.", min=1)
    cache_gib: float | None = positive_flag(None, "Size of the attention cache that all worlds share.")
    state_ttl: float = positive_flag(120.0, "Seconds of silence before a stage frees a session.")
    warm_up: bool = flag(True, "Play a chunk at the start, to be ready and to time it.")
    timing_profile: str | None = flag(
        None,
        "Emulate GPUs: slow the stages to 700ms, 250ms, or such as generate=0.5,decode=0.2.",
        "NAME|PART=SECONDS,...",
    )


@dataclass(frozen=True)
class StoryOptions:
    """The pretrained models with which the encoder hears speech, describes images and plays characters."""

    speech_model: str = flag("openai/whisper-base", "The Whisper model that transcribes speech.", _PRETRAINED)
    speech_language: str = flag("en", "The language that players speak.", "CODE")
    vision_model: str = flag("HuggingFaceTB/SmolVLM-256M-Instruct", "The model that describes references.", _PRETRAINED)
    director_model: str = flag(
        "allenai/OLMo-2-0425-1B-Instruct",
        "The model that plays characters, here or at --director-url.",
        _PRETRAINED,
    )
    director_url: str | None = flag(None, "An OpenAI-compatible endpoint, such as http://localhost:8000/v1.", "URL")
    director_key: str | None = flag(None, "Its key. Prefer the variable, which `ps` does not show.", "KEY", secret=True)
    director_timeout: float = flag(30.0, "How long it may take to answer.", "SECONDS", min=0.1, max=100)
    judge_model: str = flag(
        "MoritzLaurer/deberta-v3-large-zeroshot-v2.0",
        "Decides which triggers fire, unless an endpoint does.",
        _PRETRAINED,
    )
    recall_model: str = flag(
        "sentence-transformers/all-MiniLM-L6-v2", "Ranks old facts by meaning. Without it, their words do.", _PRETRAINED
    )
    voice: tuple[str, ...] = flag(
        ("en_US-ljspeech-medium", "en_US-john-medium"),
        "A Piper voice. Of several, the first is the default.",
        _PRETRAINED,
    )
    models_dir: str | None = flag(None, "Where `worldloom fetch` keeps these. With it, a server downloads none.", "DIR")
    story_device: str = flag("cpu", "Where these models compute.", "cpu|cuda[:N]")
    story_threads: int = flag(1, "CPU threads for each of them.", min=1)


@dataclass(frozen=True)
class StageOptions(StoryOptions, ModelOptions):
    """Everything that sets up a stage. A stage in another process gets it through WORLDLOOM_* variables."""

    offload: str = flag(
        "off",
        "Keep the text encoder and idle weights in host memory. auto does if they would not fit.",
        choices=("auto", "on", "off"),
    )
    # A GPU's memory is planned for a world with these settings, which `render` knows. None is the model's default.
    height: int | None = None
    width: int | None = None
    chunk_length: int | None = None
    sink: int | None = None
    anchor: int | None = None
    guidance: float | None = None
    memory_budget: int | None = None
    window: int | None = None

    @classmethod
    def from_variables(cls, environment: Mapping[str, str]) -> "StageOptions":
        values: dict[str, object] = {}
        for each in fields(cls):
            if text := environment.get(variable_name(each.name)):
                values[each.name] = text.split() if isinstance(each.default, tuple) else text
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"a WORLDLOOM_* variable is wrong: {error}") from error

    def with_variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return an environment from which `from_variables` reads exactly these options."""

        def text(value: object) -> str:
            return " ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)

        return {**environment, **{variable_name(name): text(value) for name, value in vars(self).items()}}


def variable_name(name: str) -> str:
    """Return the environment variable that sets the option `name`."""
    return f"WORLDLOOM_{name.upper()}"
