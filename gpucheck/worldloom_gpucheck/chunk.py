"""A chunk through the denoiser stage. One random expert makes all four calls, and its prefill counts for two."""

import contextlib
import dataclasses
import functools
import logging
import logging.handlers
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import torch
import triton

from worldloom.contract.messages import Latents, Tensor
from worldloom.engine.cache import page_bytes
from worldloom.engine.config import ExpertConfig
from worldloom.engine.devices import choose_cache_dtype, seconds
from worldloom.families.wan.family import TransformerFamily
from worldloom.families.worldplay2.architecture import RandomExperts
from worldloom.stage_options import StageOptions
from worldloom.stages.denoiser.rehearsal import Rehearsal
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.world.settings import MIN_MEMORY_BUDGET
from worldloom_gpucheck.profile import write_profile
from worldloom_gpucheck.runner import Alone
from worldloom_gpucheck.scale import Scale

PROMPT_ROWS = 90


class TimedWorld:
    """Owns a denoiser stage with random weights, and a world in it. Every such world has the same random inputs."""

    def __init__(self, family: TransformerFamily, options: StageOptions, device: torch.device) -> None:
        settings = family.spec.default.defaults
        stored = choose_cache_dtype(options.precision, options.cache_precision, device)
        pages = family.spec.cost(settings).cache_pages(settings, endless=False)
        cache_gib = pages * page_bytes(family.expert_config(settings.variant), stored) / 2**30
        options = dataclasses.replace(
            options, device=str(device), cache_gib=cache_gib, memory_budget=settings.memory_budget
        )
        noise = functools.partial(torch.randn, generator=torch.Generator().manual_seed(0))
        self.stage, self._requests = DenoiserStage(options, family), Rehearsal(family, settings, noise, PROMPT_ROWS)
        self.stage.seconds(self._requests.open)
        self.remembered = 0

    def generate(self) -> Tensor:
        (reply,) = self.stage.handle(self._requests.generate(self.remembered))
        return cast(Latents, reply).latents

    def remember(self, count: int = 1) -> None:
        if count:
            self.stage.seconds(self._requests.remember(range(self.remembered, self.remembered + count)))
        self.remembered += count


def expert_world(scale: Scale, config: ExpertConfig, options: StageOptions) -> TimedWorld:
    settings = dataclasses.replace(scale.settings, memory_budget=max(MIN_MEMORY_BUDGET, scale.expert_chunks[-1] + 1))
    return TimedWorld(RandomExperts(config, settings, experts=1), options, scale.device)


@contextlib.contextmanager
def noting_surprises() -> Iterator[list[str]]:
    """Once the block has ended, the list tells of each kernel that was compiled in it and of each fallback."""
    handler, log, surprises = logging.handlers.BufferingHandler(1000), logging.getLogger("worldloom"), list[str]()
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    triton.knobs.runtime.jit_cache_hook = lambda **kernel: log.warning("compiled %s", kernel["repr"])
    try:
        yield surprises
    finally:
        triton.knobs.runtime.jit_cache_hook = None
        log.removeHandler(handler)
    surprises += [record.getMessage() for record in handler.buffer]


def check_chunk(scale: Scale, options: StageOptions, profile: Path | None, alone: Alone) -> dict[str, Any]:
    # Three layers, of which `fp8` covers one, compile all that forty need, and fit beside the other checks.
    world = expert_world(scale, dataclasses.replace(scale.config, layers=3), options)
    world.generate()
    world.remember()
    del world
    torch.cuda.empty_cache()
    alone()

    world = expert_world(scale, scale.config, options)
    world.generate()
    world.remember()
    times, device = {}, scale.device
    with noting_surprises() as surprises:
        latents = world.generate()
        for chunks in scale.expert_chunks:
            world.remember(chunks - world.remembered)
            generating = seconds(world.generate, device)
            if profile:
                write_profile(world.generate, device, profile.with_name(f"{profile.name}-{chunks}.txt"))
            times[chunks] = generating + 2 * seconds(world.remember, device)
    return {"seconds": times, "latents": latents, "attention": world.stage.runtime().attention, "surprises": surprises}
