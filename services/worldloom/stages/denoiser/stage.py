"""The denoiser stage: one set of weights and one pool of cache pages for all its worlds."""

import logging
import math
from collections.abc import Iterator

from worldloom.contract.messages import (
    Description,
    Generate,
    OpenDenoiser,
    Remember,
    Reply,
    Request,
    StageRuntime,
)
from worldloom.contract.options import StageOptions
from worldloom.engine.backends.fp8 import FP8_PRECISIONS
from worldloom.families.base import ModelSource
from worldloom.stages.base import BaseStage, not_served
from worldloom.stages.denoiser.loading import load_denoiser
from worldloom.stages.denoiser.rehearsal import Rehearsal
from worldloom.stages.denoiser.session import DenoiserSession
from worldloom.stages.fit import with_budgets_that_fit
from worldloom.stages.gpu_memory import planned_world
from worldloom.stages.loading import device_name, dtype_name
from worldloom.world.memory import cache_pages, period
from worldloom.world.settings import Settings

log = logging.getLogger(__name__)


class DenoiserStage(BaseStage[DenoiserSession]):
    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        super().__init__(options, source)
        self.transformers, self.pool = load_denoiser(self.source, self.model, options, self.device, self.ranks)
        self.config = next(iter(self.transformers.values()))[0].expert.config
        self._precision = options.precision
        self._lower_default_budgets(options)

    def describe(self) -> Description:
        return Description(self.model, self.chunk_seconds, self.pool.capacity, runtime=self.runtime())

    def runtime(self) -> StageRuntime:
        every = [transformer for group in self.transformers.values() for transformer in group]
        backends = ", ".join(dict.fromkeys(each.backend for each in every))  # One expert may have fallen back alone.
        precision = self._precision if self._precision in FP8_PRECISIONS else dtype_name(every[0].expert.dtype)
        return StageRuntime(device_name(self.device), self.ranks.count, backends, precision, every[0].attention.name)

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
        if cache_pages(self.model, settings, spare=False) > self.pool.capacity:  # It is planned for smaller worlds.
            return
        world, budget = Rehearsal(self.config, settings), settings.memory_budget
        last, staying = budget - 1, budget + 1 - period(budget)
        # Each chunk builds an even share of the next cache. The last share is timed, since it attends to the most.
        before = staying - math.ceil(staying / period(budget))
        self.seconds(world.open, world.generate(0), world.remember(range(1)))
        self.seconds(world.remember(range(1, last - 1)), world.remember(range(last - 1, last), before))
        generating = min(self.seconds(world.generate(last)) for _ in range(3))
        self.chunk_seconds = self.seconds(world.remember(range(last, last + 1), staying)) + generating

    def _lower_default_budgets(self, options: StageOptions) -> None:
        """A world with default settings must fit in the pool. Stored worlds keep their own budgets."""
        usual = self.model
        self.model = with_budgets_that_fit(usual, planned_world(usual, options), self.pool.capacity)
        for name, variant in self.model.variants.items():
            budget, wanted = variant.defaults.memory_budget, usual.variants[name].defaults.memory_budget
            if budget < wanted and options.memory_budget is None:
                log.warning(
                    "the default memory_budget of %s is %d chunks, not %d, because the cache has only %d pages",
                    name,
                    budget,
                    wanted,
                    self.pool.capacity,
                )
