"""Options that several commands share. Every option can also be set as a WORLDLOOM_* variable."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args, get_origin

import click

from worldloom.stage_options import GPU_COUNTS, STAGES, ModelOptions, StageOptions, StoryOptions, variable_name
from worldloom.world.settings import SOLVERS, Settings

Decorator = Callable[[Any], Any]
Options = TypeVar("Options")
_RANGES: dict[Any, Any] = {int: click.IntRange, float: click.FloatRange}


def option(flag: str, **details: Any) -> Decorator:
    name = flag.split("/")[0].removeprefix("--").replace("-", "_")
    return click.option(flag, envvar=variable_name(name), show_default=True, **details)


def combine(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda decorated, add: add(decorated), reversed(options), command)


def options_of(kind: type, *names: str, **changes: Any) -> Decorator:
    """Give a command an option for each field of the dataclass `kind` that was declared with `flag`.

    `names` chooses some of the fields, and `changes` overrides click's arguments for those.
    """
    fields = (field for field in dataclasses.fields(kind) if field.metadata and (not names or field.name in names))
    return combine(*(_field_option(field, changes) for field in fields))


def from_flags(kind: type[Options], flags: Mapping[str, Any]) -> Options:
    """Build the dataclass `kind` from a command's values. A field that has no option there keeps its default."""
    return kind(**{name: flags[name] for name in field_names(kind) if name in flags})


def field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def _field_option(field: dataclasses.Field[Any], changes: dict[str, Any]) -> Decorator:
    name, details = field.name.replace("_", "-"), dict(field.metadata)
    kind, limits = (*get_args(field.type), field.type)[0], details.pop("limits")  # X of `X | None` or `tuple[X, ...]`
    if limits:
        details["type"] = click.Choice(**limits) if "choices" in limits else _RANGES[kind](**limits)
    if field.default not in (dataclasses.MISSING, None, ()):
        details["default"] = field.default
    details = {"type": kind, "is_flag": kind is bool, "multiple": get_origin(field.type) is tuple} | details | changes
    return option(f"--{name}/--no-{name}" if field.default is True else f"--{name}", **details)


positive, not_negative = click.FloatRange(min=0, min_open=True), click.FloatRange(min=0)
model_options, story_options = options_of(ModelOptions), options_of(StoryOptions)

telemetry_options = combine(
    option("--admin-port", type=click.IntRange(1, 65535), help="Serve /healthz, /readyz and /metrics over HTTP here."),
    option("--log-level", default="info", type=click.Choice(["debug", "info", "warning", "error"]), help="On stderr."),
    option(
        "--log-format", default="text", type=click.Choice(["text", "json"]), help="json adds session and trace ids."
    ),
)

stage_tls_options = combine(
    option("--stage-tls-cert", metavar="FILE", help="This side's certificate, for mutual TLS of routers and stages."),
    option("--stage-tls-key", metavar="FILE", help="That certificate's key."),
    option("--stage-tls-ca", metavar="FILE", help="The authority that signs the other side's certificate."),
)

engine_options = combine(
    model_options,
    story_options,
    option(
        "--decoder-gpus",
        default=1,
        type=click.Choice(GPU_COUNTS["decoder"]),
        help="GPUs that the decoder is split over: those after the denoiser's, or else shared with it.",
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

world_options = combine(
    option("--height", type=int, help="Generated height, a multiple of what the model asks for."),
    option("--width", type=int, help="Generated width, a multiple of what the model asks for."),
    option("--chunk-length", type=int, help="Latent frames in a chunk."),
    option("--sink", type=int, help="First latent frames kept at full resolution."),
    option("--anchor", type=int, help="Latest latent frames kept at full resolution."),
    option("--steps", type=int, help="Solver steps, unless the variant fixes them."),
    option("--shift", type=float, help="Noise schedule shift, unless the variant fixes it."),
    option("--guidance", type=float, help="Guidance scale, unless the variant fixes it."),
    option("--solver", type=click.Choice(SOLVERS), help="Solver, unless the variant fixes it."),
    option("--negative-prompt", help="Used when guidance is not 1."),
    option("--yaw-speed", type=float, help="Degrees turned in a latent frame."),
    option("--pitch-speed", type=float, help="Degrees tilted in a latent frame."),
    option("--seed", type=int, help="Negative for a random one."),
    option("--fps", type=int, help="Playback rate."),
    option("--memory-budget", type=int, help="Chunks that memory holds before it forgets some."),
    option("--window", type=int, help="Latent frames that a chunk attends to, in a model with a sliding window."),
    option("--exact-restore", is_flag=True, default=None, help="Make restores exact, for a model whose own are not."),
)

delivery_options = combine(
    option("--deliver", metavar="WxH@FPS", help="Scale and retime the video, up to 1280x720@24. Either part will do."),
    option("--sound/--no-sound", default=None, help="By default only pocket has sound."),
)


def offload_option(default: str) -> Decorator:
    return options_of(StageOptions, "offload", default=default)


stage_options = functools.partial(from_flags, StageOptions)


def chosen_settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of `world_options` that the user gave, and the first --variant."""
    chosen = {name: flags.get(name) for name in field_names(Settings)}
    chosen["variant"] = next(iter(flags.get("variant") or ()), None)
    return {name: value for name, value in chosen.items() if value is not None}
