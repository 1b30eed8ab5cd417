"""Every worker that this router knows."""

import asyncio
from collections.abc import Callable, Mapping

from worldloom.contract.worker import Worker, Workers
from worldloom.journal.types import Load, Start
from worldloom.router import sizing
from worldloom.router.errors import ApiError, Reason
from worldloom.router.lane import Absent, Lane, StageName
from worldloom.router.options import RouterOptions
from worldloom.world.runs import quoted
from worldloom.world.settings import ModelInfo


class Fleet:
    def __init__(self, workers: Workers, options: RouterOptions, on_change: Callable[[], None]) -> None:
        self._options = options
        self._on_change = on_change
        stages: dict[StageName, tuple[Worker, ...]] = {
            "encoder": workers.encoders,
            "denoiser": workers.denoisers,
            "decoder": workers.decoders,
        }
        self.lanes = [
            Lane(stage, worker, options.stage_timeout, on_change) for stage, some in stages.items() for worker in some
        ]

    async def watch(self) -> None:
        await asyncio.gather(*(lane.watch() for lane in self.lanes))

    def note_loads(self, loads: Mapping[str, Load]) -> None:
        """Take from the journal which workers are draining."""
        for lane in self.lanes:
            if lane.draining != (draining := loads.get(lane.name, Load()).draining):
                lane.draining = draining
                self._on_change()

    def models(self) -> list[ModelInfo]:
        """For each name, the weights that new worlds should get."""
        models: dict[str, ModelInfo] = {}
        for lane in sorted(self.lanes, key=lambda lane: (lane.draining, not lane.healthy)):
            if lane.stage == "denoiser" and lane.description:
                models.setdefault(lane.description.model.name, lane.description.model)
        if not models:
            raise ApiError(Reason.NO_WORKERS, "no denoiser has answered yet; try again")
        return list(models.values())

    def model_named(self, name: str) -> ModelInfo:
        models = self.models()
        for model in models:
            if name in ("", model.name, f"models/{model.name}"):
                return model
        served = ", ".join(f"models/{model.name}" for model in models)
        raise ApiError(Reason.MODEL_NOT_FOUND, f"the model {quoted(name)} is not served; choose from: {served}")

    def model_of(self, start: Start) -> ModelInfo:
        self.serving("denoiser", start)
        for lane in self.lanes:
            if lane.description and lane.serves(start.fingerprint):
                return lane.description.model
        raise ApiError(Reason.NO_WORKERS, "no worker with the session's weights has answered yet; try again")

    def serving(self, stage: StageName, start: Start) -> list[Lane]:
        """The healthy workers that have the world's weights. There may be none for now."""
        lanes = [lane for lane in self.lanes if lane.stage == stage]
        matching = [lane for lane in lanes if lane.serves(start.fingerprint)]
        if not matching and all(lane.description for lane in lanes):
            raise ApiError(
                Reason.NO_MATCHING_WORKER,
                f"the session runs on {start.model} weights with the fingerprint {start.fingerprint}, and no {stage} "
                "has them; start workers with those weights",
                fingerprint=start.fingerprint,
            )
        return [lane for lane in matching if lane.healthy]

    def any_serving(self, stage: StageName, start: Start) -> Lane:
        """For work that takes no slot."""
        lanes = self.serving(stage, start)
        if not lanes:
            raise Absent(f"no {stage} answers")
        return min(lanes, key=lambda lane: (lane.draining, lane.state_count))

    def slots(self, lane: Lane) -> int:
        if self._options.slots or not lane.description:
            return self._options.slots or 0
        sharing = [other for other in self.lanes if other.stage != "encoder"] if self._options.one_device else [lane]
        seconds = [other.description.chunk_seconds if other.description else 0 for other in sharing]
        return sizing.worker_slots(lane.description.model, sum(seconds) if all(seconds) else 0)

    def timeout(self, start: Start) -> float:
        """Seconds of silence over one chunk's work, after which a worker counts as hung."""
        expected = [
            sizing.expected_seconds(lane.description, start.settings, lane.stage == "denoiser")
            for lane in self.lanes
            if lane.description and lane.serves(start.fingerprint)
        ]
        return self._options.stage_timeout + sizing.PATIENCE * max(expected, default=0)
