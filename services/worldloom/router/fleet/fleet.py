"""Every worker that this router knows, and the pools that they belong to."""

import asyncio
import dataclasses
import functools
import logging
import weakref
from collections.abc import Mapping

from worldloom.contract.errors import Code
from worldloom.contract.messages import Description, StageRuntime
from worldloom.contract.roster import Pool, StageName
from worldloom.contract.worker import StageClient, Workers
from worldloom.journal.types import Load, Start
from worldloom.router.errors import Reason, RpcError, WorkerAbsent
from worldloom.router.fleet import sizing
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.router.options import RouterOptions
from worldloom.router.waiting import wait_for_event
from worldloom.world.clock import VideoFormat
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec

log = logging.getLogger(__name__)


class Fleet:
    """Owns the worker handles and what they last said. It knows which have a world's weights, and their speed."""

    def __init__(self, given: Workers, options: RouterOptions) -> None:
        self.watchers: weakref.WeakSet[asyncio.Event] = weakref.WeakSet()  # set when workers come, go or are drained
        self._options = options
        self._changed = asyncio.Event()
        self.timeout = functools.lru_cache(maxsize=1024)(self._timeout)  # Every call to a worker asks.
        # What workers last said. It outlasts them, so that a pool can sleep.
        self._descriptions: dict[tuple[str, str], Description] = {}  # by pool and weights
        self._models: dict[str, ModelSpec] = {}  # by weights
        self._logged_speeds: dict[str, tuple[float, float]] = {}  # by the model's name
        stages: dict[StageName, tuple[StageClient, ...]] = {
            "encoder": given.encoders,
            "denoiser": given.denoisers,
            "decoder": given.decoders,
        }
        self.pools = [Pool(stage, stage) for stage, some in stages.items() if some]
        self._given = [self.new_handle(pool, client) for pool in self.pools for client in stages[pool.stage]]
        self.workers = list(self._given)

    def new_handle(self, pool: Pool, client: StageClient) -> WorkerHandle:
        return WorkerHandle(pool, client, self._options.stage_timeout, self._changed)

    async def watch(self) -> None:
        """Probe the workers that it was given at the start, and follow every worker's health, until cancelled."""

        async def follow() -> None:
            while True:
                await wait_for_event(self._changed, None)
                self.refresh()

        await asyncio.gather(follow(), *(worker.watch() for worker in self._given))

    def refresh(self) -> None:
        """Take in what the workers now say, and wake the sessions."""
        self.timeout.cache_clear()
        for worker in sorted(self.workers, key=lambda worker: not worker.leaving):
            if worker.description and worker.healthy:
                self._descriptions[worker.pool.name, worker.pool.weights] = worker.description
                if worker.pool.weights:
                    self._models[worker.pool.weights] = worker.description.model
        self._log_speeds()
        self._wake_watchers()

    def note_loads(self, loads: Mapping[str, Load]) -> dict[str, Load]:
        """Take each worker's worlds and marks from the journal. Gives the loads with departing workers as draining."""
        noted = dict(loads)
        for worker in self.workers:
            load = loads.get(worker.name, Load())
            worker.worlds, worker.full = load.worlds, load.slots >= self.slots_in(worker.pool, worker.description)
            if (worker.drained, worker.cordoned) != (load.draining, load.cordoned):
                worker.drained, worker.cordoned = load.draining, load.cordoned
                self._wake_watchers()
            noted[worker.name] = dataclasses.replace(load, draining=worker.draining)
        return noted

    def models(self) -> list[ModelSpec]:
        """For each name, the weights that new worlds should get."""
        if not (models := self._known_models()):
            raise RpcError(Reason.NO_WORKERS, "no denoiser has answered yet; try again")
        return models

    def model_named(self, name: str) -> ModelSpec:
        models = self.models()
        for model in models:
            if name in ("", model.name, f"models/{model.name}"):
                return model
        served = ", ".join(f"models/{model.name}" for model in models)
        raise RpcError(Reason.MODEL_NOT_FOUND, f"the model {quoted(name)} is not served; choose from: {served}")

    def model_of(self, start: Start) -> ModelSpec:
        self.serving("denoiser", start)
        for model in (*(each.description.model for each in self.workers if each.description), *self._models.values()):
            if model.has(start.fingerprint):
                return model
        raise RpcError(Reason.NO_WORKERS, "no worker with the session's weights has answered yet; try again")

    def description_of(self, pool: Pool) -> Description | None:
        return self._descriptions.get((pool.name, pool.weights))

    def denoisers_known(self, fingerprint: str) -> list[tuple[Pool, Description | None]]:
        """Every denoiser with these weights, and every pool of them, since one that is asleep may be the large one."""
        pools = [pool for pool in self.pools if pool.stage == "denoiser" and self.has_weights(pool, fingerprint)]
        awake = [(one.pool, one.description) for one in self.workers if one.pool in pools and one.serves(fingerprint)]
        return awake + [(pool, self.description_of(pool)) for pool in pools if pool.weights]

    def encoders_of(self, fingerprint: str) -> list[WorkerHandle]:
        return [worker for worker in self.of_stage("encoder") if worker.healthy and worker.serves(fingerprint)]

    def of_stage(self, stage: str) -> list[WorkerHandle]:
        return [worker for worker in self.workers if worker.stage == stage]

    def has_weights(self, pool: Pool, fingerprint: str) -> bool:
        """Whether a pool has these weights, even if it has no worker now."""
        if pool.weights in self._models:
            return self._models[pool.weights].has(fingerprint)
        return any(worker.pool.name == pool.name and worker.serves(fingerprint) for worker in self.workers)

    def serving(self, stage: StageName, start: Start) -> list[WorkerHandle]:
        """The healthy workers that have the world's weights, the preferred pool's first. There may be none for now."""
        workers = self.of_stage(stage)
        matching = [worker for worker in workers if worker.serves(start.fingerprint)]
        if not matching and all(each.description for each in workers) and not self._may_come(stage, start.fingerprint):
            raise RpcError(
                Reason.NO_MATCHING_WORKER,
                f"the session runs on {start.model} weights with the fingerprint {start.fingerprint}, and no {stage} "
                "has them; start workers with those weights",
                fingerprint=start.fingerprint,
            )
        return sorted((worker for worker in matching if worker.healthy), key=lambda worker: -worker.pool.priority)

    def any_serving(self, stage: StageName, start: Start) -> WorkerHandle:
        """The least busy worker with the world's weights, for work that takes no slot."""
        workers = self.serving(stage, start)
        if not workers:
            raise WorkerAbsent(Code.UNAVAILABLE, f"no {stage} answers")
        return min(workers, key=lambda worker: (worker.closed, worker.state_count, worker.backlog))

    def slots_in(self, pool: Pool, description: Description | None) -> int:
        """The slots that one worker of this pool has, or 0 if that is not known yet."""
        if pool.slots or self._options.slots or not description:
            return pool.slots or self._options.slots or 0
        seconds = [description.chunk_seconds]
        if self._options.one_device:
            sharing = [worker.description for worker in self.workers if worker.stage != "encoder"]
            seconds = [other.chunk_seconds if other else 0 for other in sharing]
        return sizing.worker_slots(description.model, sum(seconds) if all(seconds) else 0)

    def real_time_factor(self, start: Start) -> float:
        """The seconds that the workers need for a second of this world's video, or 0 if they have not been timed.

        A world's next chunk starts once the last one is decoded, so the stages' times add up even on separate GPUs.
        """
        return sum(self._time_shares(start.fingerprint, start.settings, start.video))

    def default_real_time_factor(self, model: ModelSpec) -> float:
        """`real_time_factor` for a world with the model's default settings."""
        default = model.default
        return sum(self._time_shares(default.fingerprint, default.defaults, VideoFormat()))

    def runtimes(self, model: ModelSpec) -> list[tuple[StageName, StageRuntime]]:
        """What the model's healthy workers compute with, without repeats."""
        found = [
            (worker.stage, worker.description.runtime)
            for worker in self.workers
            if worker.healthy and worker.description and worker.description.runtime
            if any(worker.serves(variant.fingerprint) for variant in model.variants.values())
        ]
        return list(dict.fromkeys(found))

    def _wake_watchers(self) -> None:
        for event in self.watchers:
            event.set()

    def _time_shares(self, fingerprint: str, settings: Settings, video: VideoFormat) -> tuple[float, float]:
        """The denoiser's and the decoder's parts of a real-time factor, or zeros unless both are known.

        The world may be placed on any worker, so the slowest of each stage counts.
        """

        def slowest(stage: StageName) -> float:
            candidates = self._candidates(stage, fingerprint)
            shares = (sizing.time_share(each, settings, video, stage == "denoiser") for each in candidates)
            return max(shares, default=0.0)

        shares = slowest("denoiser"), slowest("decoder")
        return shares if all(shares) else (0.0, 0.0)

    def _candidates(self, stage: StageName, fingerprint: str) -> list[Description]:
        """The workers that a new world could get. If there is none now, the last one of each pool stands in."""
        workers = [worker for worker in self.of_stage(stage) if worker.healthy and not worker.closed]
        open_now = [worker.description for worker in workers if worker.description and worker.serves(fingerprint)]
        last = [self.description_of(pool) for pool in self.pools if pool.stage == stage]
        return open_now or [each for each in last if each and each.model.has(fingerprint)]

    def _log_speeds(self) -> None:
        """Say how fast each model plays, when that becomes known and whenever it changes."""
        for model in self._known_models():
            default = model.default
            shares = self._time_shares(default.fingerprint, default.defaults, VideoFormat())
            if all(shares) and shares != self._logged_speeds.get(model.name):
                self._logged_speeds[model.name] = shares
                slow = sum(shares) > 1
                log.log(
                    logging.WARNING if slow else logging.INFO,
                    "%s needs %.2f s for a second of video: %.2f s to denoise and compact, and %.2f s to decode%s",
                    model.name,
                    sum(shares),
                    *shares,
                    "; real-time worlds will run slow" if slow else "",
                )

    def _known_models(self) -> list[ModelSpec]:
        workers = sorted(self.workers, key=lambda worker: (worker.closed, not worker.healthy))
        found = [(worker.pool, worker.description.model) for worker in workers if worker.description]
        # A sleeping pool's own last word comes before another stage's, since its default memory budget fits its cache.
        found += [(pool, last.model) for pool in self.pools if pool.weights and (last := self.description_of(pool))]
        found += [(pool, self._models[pool.weights]) for pool in self.pools if pool.weights in self._models]
        emulation = next((model.emulation for _, model in found if model.emulation), "")
        models: dict[str, ModelSpec] = {}
        for pool, model in sorted(found, key=lambda pair: not pair[0].default_weights):
            if pool.stage == "denoiser":
                models.setdefault(model.name, dataclasses.replace(model, emulation=emulation))
        return list(models.values())

    def _timeout(self, settings: Settings, fingerprint: str) -> float:
        """Seconds of silence over one chunk's work, after which a worker counts as hung."""
        expected = [
            sizing.expected_seconds(worker.description, settings, worker.stage == "denoiser")
            for worker in self.workers
            if worker.description and worker.serves(fingerprint)
        ]
        return self._options.stage_timeout + sizing.TIMEOUT_FACTOR * max(expected, default=0)

    def _may_come(self, stage: StageName, fingerprint: str) -> bool:
        """Whether a pool that is asleep, or between two pods, has these weights or has yet to say which."""
        pools = [pool for pool in self.pools if pool.stage == stage and pool.weights]
        return any(pool.weights not in self._models or self.has_weights(pool, fingerprint) for pool in pools)
