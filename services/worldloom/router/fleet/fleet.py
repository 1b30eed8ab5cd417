"""Every worker that this router knows, and the pools that they belong to."""

import asyncio
import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping

from worldloom.contract.messages import Description, StageRuntime
from worldloom.contract.roster import Pool, StageName
from worldloom.contract.worker import StageClient, Workers
from worldloom.journal.types import Load, Start
from worldloom.router.errors import Reason, RpcError
from worldloom.router.fleet import sizing
from worldloom.router.fleet.worker import Absent, WorkerHandle
from worldloom.router.options import RouterOptions
from worldloom.world.clock import VideoFormat
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec

log = logging.getLogger(__name__)


class Fleet:
    def __init__(self, workers: Workers, options: RouterOptions, on_change: Callable[[], None]) -> None:
        self._options = options
        self._on_change = on_change
        self.timeout = functools.lru_cache(maxsize=1024)(self._timeout)  # Every call to a worker asks.
        # What workers last said. It outlasts them, so that a pool can sleep.
        self._descriptions: dict[tuple[str, str], Description] = {}  # by pool and weights
        self._models: dict[str, ModelSpec] = {}  # by weights
        self._logged_speeds: dict[str, tuple[float, float]] = {}  # by the model's name
        stages: dict[StageName, tuple[StageClient, ...]] = {
            "encoder": workers.encoders,
            "denoiser": workers.denoisers,
            "decoder": workers.decoders,
        }
        self.pools = [Pool(stage, stage) for stage, some in stages.items() if some]
        self._given = [self.new_lane(pool, worker) for pool in self.pools for worker in stages[pool.stage]]
        self.lanes = list(self._given)

    def new_lane(self, pool: Pool, worker: StageClient) -> WorkerHandle:
        return WorkerHandle(pool, worker, self._options.stage_timeout, self.changed)

    async def watch(self) -> None:
        """The workers that it was given at the start."""
        await asyncio.gather(*(lane.watch() for lane in self._given))

    def changed(self) -> None:
        self.timeout.cache_clear()
        for lane in sorted(self.lanes, key=lambda lane: not lane.leaving):
            if lane.description and lane.healthy:
                self._descriptions[lane.pool.name, lane.pool.weights] = lane.description
                if lane.pool.weights:
                    self._models[lane.pool.weights] = lane.description.model
        self._log_speeds()
        self._on_change()

    def note_loads(self, loads: Mapping[str, Load]) -> dict[str, Load]:
        """Take the operator's marks from the journal. Gives the loads with departing workers as draining too."""
        noted = dict(loads)
        for lane in self.lanes:
            load = loads.get(lane.name, Load())
            if (lane.drained, lane.cordoned) != (load.draining, load.cordoned):
                lane.drained, lane.cordoned = load.draining, load.cordoned
                self._on_change()
            noted[lane.name] = dataclasses.replace(load, draining=lane.draining)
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
        for model in (*(lane.description.model for lane in self.lanes if lane.description), *self._models.values()):
            if model.has(start.fingerprint):
                return model
        raise RpcError(Reason.NO_WORKERS, "no worker with the session's weights has answered yet; try again")

    def description_of(self, pool: Pool) -> Description | None:
        return self._descriptions.get((pool.name, pool.weights))

    def denoisers_known(self, fingerprint: str) -> list[tuple[Pool, Description | None]]:
        """Every denoiser with these weights, and every pool of them, since one that is asleep may be the large one."""
        pools = [pool for pool in self.pools if pool.stage == "denoiser" and self.has_weights(pool, fingerprint)]
        awake = [
            (lane.pool, lane.description) for lane in self.lanes if lane.pool in pools and lane.serves(fingerprint)
        ]
        return awake + [(pool, self.description_of(pool)) for pool in pools if pool.weights]

    def encoders_of(self, fingerprint: str) -> list[WorkerHandle]:
        return [lane for lane in self.lanes if lane.stage == "encoder" and lane.healthy and lane.serves(fingerprint)]

    def has_weights(self, pool: Pool, fingerprint: str) -> bool:
        """Whether or not it has a worker now."""
        if pool.weights in self._models:
            return self._models[pool.weights].has(fingerprint)
        return any(lane.pool.name == pool.name and lane.serves(fingerprint) for lane in self.lanes)

    def serving(self, stage: StageName, start: Start) -> list[WorkerHandle]:
        """The healthy workers that have the world's weights, the preferred pool's first. There may be none for now."""
        lanes = [lane for lane in self.lanes if lane.stage == stage]
        matching = [lane for lane in lanes if lane.serves(start.fingerprint)]
        if not matching and all(lane.description for lane in lanes) and not self._may_come(stage, start.fingerprint):
            raise RpcError(
                Reason.NO_MATCHING_WORKER,
                f"the session runs on {start.model} weights with the fingerprint {start.fingerprint}, and no {stage} "
                "has them; start workers with those weights",
                fingerprint=start.fingerprint,
            )
        return sorted((lane for lane in matching if lane.healthy), key=lambda lane: -lane.pool.priority)

    def any_serving(self, stage: StageName, start: Start) -> WorkerHandle:
        """For work that takes no slot."""
        lanes = self.serving(stage, start)
        if not lanes:
            raise Absent(f"no {stage} answers")
        return min(lanes, key=lambda lane: (lane.closed, lane.state_count, lane.backlog))

    def slots_in(self, pool: Pool, description: Description | None) -> int:
        """Of one of its workers. 0 if unknown."""
        if pool.slots or self._options.slots or not description:
            return pool.slots or self._options.slots or 0
        seconds = [description.chunk_seconds]
        if self._options.one_device:
            sharing = [lane.description for lane in self.lanes if lane.stage != "encoder"]
            seconds = [other.chunk_seconds if other else 0 for other in sharing]
        return sizing.worker_slots(description.model, sum(seconds) if all(seconds) else 0)

    def real_time_factor(self, start: Start) -> float:
        """The seconds that the workers need for a second of this world's video, or 0 if they have not been timed.

        A world's next chunk needs the last one decoded, so the stages' times add up even on separate GPUs.
        """
        return sum(self._time_shares(start.fingerprint, start.settings, start.video))

    def default_real_time_factor(self, model: ModelSpec) -> float:
        """`real_time_factor` for a world with the model's default settings."""
        default = model.default
        return sum(self._time_shares(default.fingerprint, default.defaults, VideoFormat()))

    def runtimes(self, model: ModelSpec) -> list[tuple[StageName, StageRuntime]]:
        """What the model's healthy workers compute with, without repeats."""
        found = [
            (lane.stage, lane.description.runtime)
            for lane in self.lanes
            if lane.healthy and lane.description and lane.description.runtime
            if any(lane.serves(variant.fingerprint) for variant in model.variants.values())
        ]
        return list(dict.fromkeys(found))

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
        lanes = [lane for lane in self.lanes if lane.stage == stage and lane.healthy and not lane.closed]
        open_now = [lane.description for lane in lanes if lane.description and lane.serves(fingerprint)]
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
        lanes = sorted(self.lanes, key=lambda lane: (lane.closed, not lane.healthy))
        found = [(lane.pool, lane.description.model) for lane in lanes if lane.description]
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
            sizing.expected_seconds(lane.description, settings, lane.stage == "denoiser")
            for lane in self.lanes
            if lane.description and lane.serves(fingerprint)
        ]
        return self._options.stage_timeout + sizing.PATIENCE * max(expected, default=0)

    def _may_come(self, stage: StageName, fingerprint: str) -> bool:
        """A pool that is asleep, or between two pods, has these weights or has yet to say which."""
        pools = [pool for pool in self.pools if pool.stage == stage and pool.weights]
        return any(pool.weights not in self._models or self.has_weights(pool, fingerprint) for pool in pools)
