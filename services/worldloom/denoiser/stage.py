"""The denoiser stage: one set of weights and one pool of cache pages for all its worlds."""

import dataclasses
from collections.abc import Iterator

from worldloom.contract.messages import REVISION, Description, Generate, OpenDenoiser, Remember, Reply, Request
from worldloom.contract.options import StageOptions
from worldloom.denoiser.loading import load_denoiser
from worldloom.denoiser.rehearsal import Rehearsal
from worldloom.denoiser.session import DenoiserSession
from worldloom.model.source import ModelSource
from worldloom.stage.base import BaseStage, not_served
from worldloom.world.memory import cache_pages
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings


class DenoiserStage(BaseStage[DenoiserSession]):
    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        super().__init__(options, source)
        self.transformers, self.pool = load_denoiser(self.source, self.model, options, self.device, self.ranks)
        self.config = next(iter(self.transformers.values()))[0].expert.config

    def describe(self) -> Description:
        return Description(self.model, self.chunk_seconds, self.pool.capacity, REVISION)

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
        while cache_pages(self.model, settings, spare=False) > self.pool.capacity:
            if settings.memory_budget == MIN_MEMORY_BUDGET:
                return
            settings = dataclasses.replace(settings, memory_budget=max(MIN_MEMORY_BUDGET, settings.memory_budget // 2))
        world, last = Rehearsal(self.config, settings), settings.memory_budget - 1
        self.seconds(world.open, world.generate(0), world.remember(range(1)))
        self.seconds(world.remember(range(1, last - 1)), world.remember(range(last - 1, last)))
        generating = min(self.seconds(world.generate(last)) for _ in range(3))
        self.chunk_seconds = self.seconds(world.remember(range(last, last + 1))) + generating
