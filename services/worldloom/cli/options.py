"""Options that several commands share. Every option can also be set as a WORLDLOOM_* variable."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from worldloom.contract.options import GPU_COUNTS, STAGES, StageOptions
from worldloom.world.settings import SOLVERS, Settings

Command = TypeVar("Command", bound=Callable[..., Any])


def option(flag: str, **details: Any) -> Callable[[Command], Command]:
    variable = "WORLDLOOM_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_default=True, **details)


def combine(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for add in reversed(options):
            command = add(command)
        return command

    return decorate


positive = click.FloatRange(min=0, min_open=True)

model_options: Callable[[Any], Any] = combine(
    option(
        "--model", default="pocket", metavar="NAME|DIR", help="pocket (knows one small world), or a weights folder."
    ),
    option("--variant", multiple=True, metavar="fast|ar|bi", help="Weights to load. Repeat it to serve several."),
    option("--base-dir", metavar="DIR", help="The Wan2.2-I2V-A14B folder, if it is not under --model."),
    option("--high-noise-model", metavar="FILE", help="The high-noise expert, if it is not under --model."),
    option("--low-noise-model", metavar="FILE", help="The low-noise expert, if it is not under --model."),
    option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Where the stages compute."),
    option(
        "--gpus",
        default=1,
        type=click.IntRange(1, max(GPU_COUNTS["denoiser"])),
        help="GPUs that the denoiser, or the one `worldloom stage`, is split over. On a CPU, processes.",
    ),
    option(
        "--precision",
        default="auto",
        type=click.Choice(["auto", "float32", "bfloat16", "fp8", "fp8-all"]),
        help="Of the experts: bfloat16 on a GPU and float32 on a CPU, unless chosen. fp8 covers QKV and the FFN of "
        "the inner blocks, and fp8-all every large matrix product.",
    ),
    option(
        "--cache-precision",
        default="auto",
        type=click.Choice(["auto", "fp8"]),
        help="Of the attention cache: that of the experts' attention, or fp8 for half the memory.",
    ),
    option(
        "--vae-precision",
        default="auto",
        type=click.Choice(["auto", "float32", "bfloat16"]),
        help="Of the Wan VAE: bfloat16 on a GPU, unless the experts are in float32.",
    ),
    option(
        "--backend",
        default="auto",
        type=click.Choice(["auto", "torch", "onnx", "compile", "tensorrt"]),
        help="What runs the denoiser's token-wise segments.",
    ),
    option("--engine-dir", metavar="DIR", help="Where `compile` keeps TensorRT's engines. By default in ~/.cache."),
    option(
        "--attention",
        default="auto",
        type=click.Choice(["auto", "library", "onnx", "kernel", "cudnn"]),
        help="PyTorch's attention, ONNX Runtime's, our paged GPU kernel, or cuDNN. On a GPU, auto races them.",
    ),
    option(
        "--cuda-graphs", is_flag=True, help="Replay Fast's segments as CUDA graphs, for worlds of the default size."
    ),
    option("--threads", type=click.IntRange(min=1), help="CPU threads for each stage."),
    option("--cache-gib", type=positive, help="Size of the attention cache that all worlds share."),
    option("--state-ttl", default=120.0, type=positive, help="Seconds of silence before a stage frees a session."),
    option("--warm-up/--no-warm-up", default=True, help="Play a chunk at the start, to be ready and to time it."),
    option(
        "--timing-profile",
        metavar="NAME|PART=SECONDS,...",
        help="Emulate GPUs: slow the stages to 700ms, 250ms, or such as generate=0.5,decode=0.2.",
    ),
)


def _pretrained(flag: str, text: str) -> Callable[[Any], Any]:
    default = getattr(StageOptions, flag.removeprefix("--").replace("-", "_"))
    return option(flag, default=default, multiple=isinstance(default, tuple), metavar="NAME|PATH|off", help=text)


story_options: Callable[[Any], Any] = combine(
    _pretrained("--speech-model", "The Whisper model that transcribes speech."),
    option("--speech-language", default=StageOptions.speech_language, metavar="CODE", help="What players speak."),
    _pretrained("--vision-model", "The vision-language model that describes references."),
    _pretrained("--director-model", "The instruction model that plays characters, here or at --director-url."),
    option("--director-url", metavar="URL", help="An OpenAI-compatible endpoint, such as http://localhost:8000/v1."),
    option("--director-key", metavar="KEY", help="For that endpoint. Prefer the variable, which `ps` does not show."),
    _pretrained("--recall-model", "The embedding model that ranks old facts. Without it, their words do."),
    _pretrained("--voice", "A Piper voice. Repeat it for several; the first is the default."),
    option(
        "--models-dir", metavar="DIR", help="Where `worldloom fetch` keeps these. With it, a server downloads none."
    ),
    option("--story-device", default="cpu", metavar="cpu|cuda[:N]", help="Where these models compute."),
    option("--story-threads", default=1, type=click.IntRange(min=1), help="CPU threads for each of them."),
)

telemetry_options: Callable[[Any], Any] = combine(
    option("--admin-port", type=click.IntRange(1, 65535), help="Serve /healthz, /readyz and /metrics over HTTP here."),
    option("--log-level", default="info", type=click.Choice(["debug", "info", "warning", "error"]), help="On stderr."),
    option(
        "--log-format", default="text", type=click.Choice(["text", "json"]), help="json adds session and trace ids."
    ),
)

stage_tls_options: Callable[[Any], Any] = combine(
    option(
        "--stage-tls-cert", metavar="FILE", help="For mutual TLS between routers and stages: this side's certificate."
    ),
    option("--stage-tls-key", metavar="FILE", help="That certificate's key."),
    option("--stage-tls-ca", metavar="FILE", help="The authority that signs the other side's certificate."),
)

engine_options: Callable[[Any], Any] = combine(
    model_options,
    story_options,
    option(
        "--decoder-gpus",
        default=1,
        type=click.Choice(GPU_COUNTS["decoder"]),
        help="GPUs that the Wan decoder is split over: those after the denoiser's, or else shared with it.",
    ),
    option(
        "--stages",
        default="local",
        type=click.Choice(["local", "triton"]),
        help="Run the stages in this process, or each in a Triton Inference Server.",
    ),
    *(
        option(f"--{stage}s", metavar="HOST:PORT,...", help=f"Call these `worldloom stage {stage}` and start none.")
        for stage in STAGES
    ),
    stage_tls_options,
    option("--stage-tls-name", help="The name in the stages' certificates, if it is not their address."),
)

world_options: Callable[[Any], Any] = combine(
    option("--height", type=int, help="Generated height, a multiple of 64."),
    option("--width", type=int, help="Generated width, a multiple of 64."),
    option("--chunk-length", type=int, help="Latent frames in a chunk."),
    option("--sink", type=int, help="First latent frames kept at full resolution."),
    option("--anchor", type=int, help="Latest latent frames kept at full resolution."),
    option("--steps", type=int, help="Solver steps (AR and BI)."),
    option("--shift", type=float, help="Noise schedule shift (AR and BI)."),
    option("--guidance", type=float, help="Guidance scale (AR and BI)."),
    option("--solver", type=click.Choice(SOLVERS), help="Solver (AR and BI)."),
    option("--negative-prompt", help="Used when guidance is not 1."),
    option("--yaw-speed", type=float, help="Degrees turned in a latent frame."),
    option("--pitch-speed", type=float, help="Degrees tilted in a latent frame."),
    option("--seed", type=int, help="Negative for a random one."),
    option("--fps", type=int, help="Playback rate."),
    option("--memory-budget", type=int, help="Chunks that memory holds before it forgets some."),
)

delivery_options: Callable[[Any], Any] = combine(
    option("--deliver", metavar="WxH@FPS", help="Scale and retime the video, up to 1280x720@24. Either part will do."),
    option("--sound/--no-sound", default=None, help="By default only pocket has sound."),
)


def offload_option(default: str) -> Callable[[Any], Any]:
    return option(
        "--offload",
        default=default,
        type=click.Choice(["auto", "on", "off"]),
        help="Keep the text encoder and the idle expert in host memory. auto does if they would not fit.",
    )


def stage_options(flags: Mapping[str, Any]) -> StageOptions:
    """The values of `engine_options` that set up a stage."""
    names = {field.name for field in dataclasses.fields(StageOptions)}
    return StageOptions(**{name: value for name, value in flags.items() if name in names})


def chosen_settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `world_options` that the user gave, and the first --variant."""
    chosen = {field.name: flags.get(field.name) for field in dataclasses.fields(Settings)}
    chosen["variant"] = next(iter(flags.get("variant") or ()), None)
    return {name: value for name, value in chosen.items() if value is not None}
