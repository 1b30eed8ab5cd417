"""A chunk through the denoiser stage. One random expert makes all four calls, and its prefill counts for two."""

import dataclasses
import logging
import logging.handlers
from pathlib import Path
from typing import Any, cast

import torch
import triton

from worldloom.contract.messages import Generate, Latents, OpenDenoiser, Record, Remember, Tensor
from worldloom.contract.options import StageOptions
from worldloom.engine.cache import page_bytes
from worldloom.engine.config import MASK_CHANNELS, ExpertConfig
from worldloom.engine.devices import seconds
from worldloom.engine.expert import Expert
from worldloom.families.base import ModelSource
from worldloom.model.autoencoder import PIXELS_PER_LATENT
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.stages.loading import choose_cache_dtype
from worldloom.stages.tensors import pack
from worldloom.world.action import Action
from worldloom.world.memory import cache_pages
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings
from worldloom.world.spec import ModelSpec, Variant
from worldloom_gpucheck.profile import write_profile
from worldloom_gpucheck.runner import Alone
from worldloom_gpucheck.scale import Scale

SESSION = "gpu-check"
PROMPT_ROWS = 90


class RandomSource:
    cpu_threads = None

    def __init__(self, config: ExpertConfig, settings: Settings) -> None:
        self.config, self.settings = config, settings

    def describe(self) -> ModelSpec:
        return ModelSpec(
            "random", "Random weights.", {"fast": Variant(self.settings, frozenset(), "random")}, experts=1
        )

    def expert_config(self, variant: str) -> ExpertConfig:
        return self.config

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[Expert, ...]:
        with torch.device("meta"):
            expert = Expert(self.config).cast(dtype).requires_grad_(False)
        generator = torch.Generator(device).manual_seed(0)
        for name, weight in expert.to_empty(device=device).named_parameters():
            is_gain = weight.ndim == 1 and not name.endswith("bias")
            weight.normal_(float(is_gain), 0.02 if weight.ndim == 1 else weight[0].numel() ** -0.5, generator=generator)
        return (expert,)


class TimedWorld:
    """The same random inputs for every stage."""

    def __init__(self, scale: Scale, config: ExpertConfig, options: StageOptions) -> None:
        budget = max(MIN_MEMORY_BUDGET, scale.expert_chunks[-1] + 1)
        self.settings = dataclasses.replace(scale.settings, memory_budget=budget)
        source, self._generator = RandomSource(config, self.settings), torch.Generator().manual_seed(0)
        page = page_bytes(config, choose_cache_dtype(options, scale.device))
        cache_gib = cache_pages(source.describe(), self.settings, spare=False) * page / 2**30
        options = dataclasses.replace(options, device=str(scale.device), cache_gib=cache_gib, memory_budget=budget)
        self.stage = DenoiserStage(options, cast(ModelSource, source))
        self.stage.seconds(OpenDenoiser(SESSION, 0, self.settings))
        length, channels = self.settings.chunk_length, config.channels
        self._actions = (Action(),) * length
        self._text = pack(torch.randn(min(PROMPT_ROWS, config.text_len), config.text_dim, generator=self._generator))
        self._y, self._y_low = ((self._video(MASK_CHANNELS + channels, 1, shrink),) for shrink in (1, 4))
        self._latents, self._low_res = self._video(channels, length, 1), self._video(channels, length // 2, 4)
        self.remembered = 0

    def generate(self) -> Tensor:
        (reply,) = self.stage.handle(Generate(SESSION, 0, self.remembered, self._actions, self._y, self._text))
        return cast(Latents, reply).latents

    def remember(self, count: int = 1) -> None:
        chunks = range(self.remembered, self.remembered + count)
        parts = (self._actions, self._low_res, self._y, self._y_low, self._latents, None, self._text)
        records = [Record(n, *parts) for n in chunks]
        if records:
            self.stage.seconds(Remember(SESSION, 0, tuple(records)))
        self.remembered += count

    def _video(self, channels: int, frames: int, shrink: int) -> Tensor:
        rows, columns = (side // (PIXELS_PER_LATENT * shrink) for side in (self.settings.height, self.settings.width))
        return pack(torch.randn(channels, frames, rows, columns, generator=self._generator))


def check_chunk(scale: Scale, options: StageOptions, profile: Path | None, alone: Alone) -> dict[str, Any]:
    # Three layers, of which `fp8` covers one, compile all that forty need, and fit beside the other checks.
    world = TimedWorld(scale, dataclasses.replace(scale.config, layers=3), options)
    world.generate()
    world.remember()
    del world
    torch.cuda.empty_cache()
    alone()

    world = TimedWorld(scale, scale.config, options)
    world.generate()
    world.remember()
    surprises = logging.handlers.BufferingHandler(1000)
    surprises.setLevel(logging.WARNING)
    (log := logging.getLogger("worldloom")).addHandler(surprises)
    triton.knobs.runtime.jit_cache_hook = lambda **kernel: log.warning("compiled %s", kernel["repr"])
    times, device = {}, scale.device
    try:
        latents = world.generate()
        for chunks in scale.expert_chunks:
            world.remember(chunks - world.remembered)
            generating = seconds(world.generate, device)
            if profile:
                write_profile(world.generate, device, profile.with_name(f"{profile.name}-{chunks}.txt"))
            times[chunks] = generating + 2 * seconds(world.remember, device)
    finally:
        triton.knobs.runtime.jit_cache_hook = None
        log.removeHandler(surprises)
    return {
        "seconds": times,
        "latents": latents,
        "attention": world.stage.runtime().attention,
        "surprises": [record.getMessage() for record in surprises.buffer],
    }
