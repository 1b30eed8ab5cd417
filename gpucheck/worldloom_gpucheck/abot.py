"""A chunk of ABot-World with a full window and random weights: its five passes, and the tiny decoder."""

import dataclasses
import functools
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from worldloom.engine.config import ExpertConfig
from worldloom.engine.devices import seconds
from worldloom.engine.expert import Expert
from worldloom.engine.random_weights import with_random_weights
from worldloom.families.abot.decoder import CausalStream
from worldloom.families.abot.expert import AdapterExpert
from worldloom.families.abot.family import FIXED, ABotFamily
from worldloom.families.abot.window import COST
from worldloom.families.wan.precision import choose_tiny_dtype
from worldloom.model.pictures import to_bytes
from worldloom.model.tiny_decoder import TinyDecoder
from worldloom.stage_options import StageOptions
from worldloom.stages.tensors import unpack
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant
from worldloom_gpucheck.chunk import TimedWorld, noting_surprises
from worldloom_gpucheck.profile import write_profile
from worldloom_gpucheck.runner import Alone
from worldloom_gpucheck.scale import Scale


class RandomABot(ABotFamily):
    """Only a denoiser, with the same random weights each time."""

    def __init__(self, config: ExpertConfig, settings: Settings) -> None:
        super().__init__(Path())
        self._config = config
        self.spec = ModelSpec(
            "random", "Random weights.", {settings.variant: Variant(settings, FIXED, "random", cost=COST)}
        )

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[Expert, ...]:
        (expert,) = with_random_weights(lambda: AdapterExpert(self._config).cast(dtype), 1, device)
        return (expert.to(memory_format=torch.channels_last),)  # type: ignore[call-overload]


def check_abot_chunk(scale: Scale, options: StageOptions, profile: Path | None, alone: Alone) -> dict[str, Any]:
    settings, device = scale.abot_settings, scale.device

    def warm_world(layers: int) -> TimedWorld:
        world = TimedWorld(RandomABot(dataclasses.replace(scale.abot_config, layers=layers), settings), options, device)
        for _ in range(2):  # Chunk 0 has other shapes.
            world.generate()
            world.remember()
        return world

    warm_world(2)  # Two layers compile all that thirty need, and fit beside the other checks.
    torch.cuda.empty_cache()
    alone()

    world = warm_world(scale.abot_config.layers)
    with noting_surprises() as surprises:
        world.remember(settings.window // settings.chunk_length)
        latents = world.generate()
        stream = CausalStream(random_tiny_decoder(scale, scale.abot_config.channels, 2))
        frames = unpack("latents", latents, latents.shape, device).split(1, 1)
        decode = torch.inference_mode()(lambda: [to_bytes(stream.decode(frame)) for frame in frames])
        decode()
        parts: dict[str, Callable[[], object]] = {
            "generate": world.generate,
            "remember": world.remember,
            "decode": decode,
        }
        laps = [{name: seconds(work, device) for name, work in parts.items()} for _ in range(2 * scale.rounds)]
    for name, work in parts.items() if profile else ():
        write_profile(work, device, Path(f"{profile}-{name}.txt"))
    times = {name: statistics.median(lap[name] for lap in laps) for name in parts}
    return {"seconds": times, "latents": latents, "attention": world.stage.runtime().attention, "surprises": surprises}


def random_tiny_decoder(scale: Scale, channels: int, patch: int) -> TinyDecoder:
    (decoder,) = with_random_weights(
        functools.partial(TinyDecoder, channels, scale.tiny_widths, patch), 1, scale.device
    )
    return decoder.to(dtype=choose_tiny_dtype(StageOptions(), scale.device), memory_format=torch.channels_last)  # type: ignore[call-overload]
