"""Runs a world's story tasks on an encoder: start one, and poll it until it is done."""

import asyncio
import time
import uuid
import zlib
from typing import TypeVar

from worldloom import v1
from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import PollTask, StartTask, TaskState
from worldloom.contract.tasks import Ability, AbilityName, StoryTask
from worldloom.journal.types import World
from worldloom.router import metrics
from worldloom.router.errors import Reason, RpcError, WorkerAbsent
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.remote import AdaptiveTimeout, RemoteStage
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.router.retry import RetryPolicy
from worldloom.router.session.status import SessionStatus
from worldloom.world.spec import ModelSpec

Outcome = TypeVar("Outcome")

POLL_SECONDS, LOADING_POLL_SECONDS = 0.04, 0.5
TIMEOUT_SECONDS = 120.0  # not counting the time that a model takes to load
ABSENCE_SECONDS = 20.0  # of every encoder


def ability_of(encoders: list[WorkerHandle], name: AbilityName) -> Ability:
    found = [worker.status.abilities.get(name, Ability(False, "the encoder does not offer it")) for worker in encoders]
    return max(found, key=lambda ability: ability.available, default=Ability(False, "no encoder answers"))


class TaskClient:
    """Runs one world's story tasks on the encoders, and tells any player when one waits for a model to load."""

    def __init__(
        self, world: World, fleet: Fleet, timeout: AdaptiveTimeout, status: SessionStatus | None = None
    ) -> None:
        self._world, self._fleet, self._timeout, self._status = world, fleet, timeout, status

    def model(self) -> ModelSpec:
        return self._fleet.model_of(self._world.start)

    def require(self, name: AbilityName) -> None:
        """Refuse an input whose model is missing. Encoders that are away get the benefit of the doubt."""
        encoders = self._fleet.encoders_of(self._world.start.fingerprint)
        if encoders and not (ability := ability_of(encoders, name)).available:
            raise RpcError(Reason.ABILITY_MISSING, f"this server has no {name} model: {ability.detail}")

    async def run(self, task: StoryTask, expected: type[Outcome], sequence: int = 0) -> Outcome:
        """Run a task to its end. If its encoder is lost, it starts again on another."""
        began, retry = time.monotonic(), RetryPolicy(ABSENCE_SECONDS, attempts=1)
        try:
            outcome = await retry.run(lambda: self._run_on(self._encoder(task.needs), task, sequence))
        except StageError:
            metrics.TASK_FAILURES.labels(task.needs).inc()
            raise
        metrics.TASKS.labels(type(task).__name__).observe(time.monotonic() - began)
        assert isinstance(outcome, expected)
        return outcome

    def _encoder(self, needs: AbilityName) -> WorkerHandle:
        """A world always gets the same encoder, since that keeps what it has worked out about the world's facts."""
        self.require(needs)
        encoders = self._fleet.encoders_of(self._world.start.fingerprint)
        if not (able := [worker for worker in encoders if ability_of([worker], needs).available]):
            raise WorkerAbsent(Code.UNAVAILABLE, "no encoder answers")
        return min(able, key=lambda worker: (worker.closed, zlib.crc32(f"{self._world.id}{worker.name}".encode())))

    async def _run_on(self, worker: WorkerHandle, task: StoryTask, sequence: int) -> object:
        encoder, name, told = RemoteStage(worker, self._timeout), uuid.uuid4().hex, None
        await encoder.run(StartTask(name, task))
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (state := await encoder.ask(PollTask(name), TaskState)).outcome is None:
            if state.loading:
                deadline = time.monotonic() + TIMEOUT_SECONDS
                if self._status and state != told:
                    shown = v1.Loading(model=state.loading, done_bytes=state.done_bytes, total_bytes=state.total_bytes)
                    self._status.notify(v1.Notice(sequence=sequence, loading=shown))
                told = state
            elif time.monotonic() > deadline:
                raise StageError(Code.INTERNAL, f"the {task.needs} model took over {TIMEOUT_SECONDS:g} s")
            await asyncio.sleep(LOADING_POLL_SECONDS if state.total_bytes else POLL_SECONDS)
        return state.outcome
