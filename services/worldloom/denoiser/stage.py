"""The denoiser stage: one set of weights and one pool of cache pages for all its worlds."""

import dataclasses
from collections.abc import Iterator

import torch

from worldloom.contract.messages import Description, Generate, OpenDenoiser, Remember, Reply, Request
from worldloom.contract.options import StageOptions
from worldloom.denoiser.rehearsal import Rehearsal
from worldloom.denoiser.session import DenoiserSession
from worldloom.model.attention.choice import choose_attention
from worldloom.model.backends.choice import build_transformer, onnx_by_default
from worldloom.model.cache import PagePool, page_bytes
from worldloom.model.source import ModelSource
from worldloom.stage.base import BaseStage, not_served
from worldloom.stage.loading import choose_cache_dtype, choose_dtype
from worldloom.world.memory import cache_pages
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings

GIB = 2**30
CPU_CACHE_GIB = 2.0  # taken only as it is written
GPU_WORKING_GIB = 16.0  # left free for activations, and for a decoder on the same card


class DenoiserStage(BaseStage[DenoiserSession]):
    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        super().__init__(options, source)
        dtype, stored = choose_dtype(options.precision, self.device), choose_cache_dtype(options, self.device)
        experts = {variant: self.source.load_experts(variant, self.device, dtype) for variant in self.model.variants}
        self.config = next(iter(experts.values()))[0].config
        if options.backend == "auto" and onnx_by_default(self.config, self.device, dtype):
            options = dataclasses.replace(options, backend="onnx")
        if options.backend == "onnx" and options.attention == "auto":
            options = dataclasses.replace(options, attention="onnx")
        attention = choose_attention(
            options.attention, self.config, self.model.settings({}), self.device, dtype, stored
        )
        fp8 = options.precision == "fp8"
        self.transformers = {
            variant: [build_transformer(options.backend, expert, attention, fp8) for expert in group]
            for variant, group in experts.items()
        }
        size = self._default_cache_bytes() if options.cache_gib is None else options.cache_gib * GIB
        self.pool = PagePool(self.config, max(1, int(size // page_bytes(self.config, stored))), stored, self.device)

    def describe(self) -> Description:
        return Description(self.model, self.chunk_seconds, self.pool.allocator.total)

    def serve(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, OpenDenoiser):
            transformers = self.transformers[self.checked(request.settings).variant]
            self.states.open(request.session, request.epoch, lambda: DenoiserSession(request, transformers, self.pool))
        elif isinstance(request, Generate):
            yield self.states.get(request.session, request.epoch).generate(request)
        elif isinstance(request, Remember):
            yield from self.states.get(request.session, request.epoch).remember(request)
        else:
            raise not_served(request, "denoiser")

    def rehearse(self, settings: Settings) -> None:
        if settings.variant != "fast":  # Their chunks take minutes, and they never play in real time.
            return
        while cache_pages(self.model, settings, spare=False) > self.pool.allocator.total:
            if settings.memory_budget == MIN_MEMORY_BUDGET:
                return
            settings = dataclasses.replace(settings, memory_budget=max(MIN_MEMORY_BUDGET, settings.memory_budget // 2))
        world, last = Rehearsal(self.config, settings), settings.memory_budget - 1
        self.seconds(world.open, world.generate(0), world.remember(range(1)))
        self.seconds(world.remember(range(1, last - 1)), world.remember(range(last - 1, last)))
        generating = min(self.seconds(world.generate(last)) for _ in range(3))
        self.chunk_seconds = self.seconds(world.remember(range(last, last + 1))) + generating

    def _default_cache_bytes(self) -> float:
        if self.device.type != "cuda":
            return CPU_CACHE_GIB * GIB
        torch.cuda.empty_cache()
        free, _ = torch.cuda.mem_get_info(self.device)
        return max(free / 2, free - GPU_WORKING_GIB * GIB)
