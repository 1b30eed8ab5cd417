"""Runs a world's errands on an encoder: start one, and poll it until it is done."""

import asyncio
import time
import uuid
import zlib
from collections.abc import Callable
from typing import TypeVar

from worldloom import v1
from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import PollTask, StartTask, TaskState
from worldloom.contract.tasks import Ability, AbilityName, StoryTask
from worldloom.router import metrics
from worldloom.router.errors import Reason, RpcError
from worldloom.router.fleet.conditioning import ConditioningCache
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.worker import Absent, WorkerHandle

Outcome = TypeVar("Outcome")

POLL_SECONDS, LOADING_POLL_SECONDS, RETRY_SECONDS = 0.04, 0.5, 0.5
PATIENCE_SECONDS = 120.0  # not counting the time that a model takes to load
ABSENCE_SECONDS = 20.0  # of every encoder


def ability_of(encoders: list[WorkerHandle], name: AbilityName) -> Ability:
    found = [lane.status.abilities.get(name, Ability(False, "the encoder does not offer it")) for lane in encoders]
    return max(found, key=lambda ability: ability.available, default=Ability(False, "no encoder answers"))


class TaskClient:
    def __init__(self, material: ConditioningCache, fleet: Fleet, notify: Callable[[v1.Notice], None]) -> None:
        self._material = material
        self._fleet = fleet
        self._notify = notify

    def require(self, name: AbilityName) -> None:
        """Encoders that are away get the benefit of the doubt."""
        encoders = self._fleet.encoders_of(self._material.start.fingerprint)
        if encoders and not (ability := ability_of(encoders, name)).available:
            raise RpcError(Reason.ABILITY_MISSING, f"this server has no {name} model: {ability.detail}")

    async def run(self, errand: StoryTask, expected: type[Outcome], sequence: int = 0) -> Outcome:
        """If its encoder is lost, it starts again on another."""
        began, give_up = time.monotonic(), None
        while True:
            try:
                outcome = await self._run_on(self._encoder(errand.needs), errand, sequence)
            except StageError as error:
                give_up = give_up or time.monotonic() + ABSENCE_SECONDS
                if error.reason not in (Code.UNAVAILABLE, Code.NO_STATE) or time.monotonic() > give_up:
                    metrics.ERRAND_FAILURES.labels(errand.needs).inc()
                    raise
                await asyncio.sleep(RETRY_SECONDS)
            else:
                metrics.ERRANDS.labels(type(errand).__name__).observe(time.monotonic() - began)
                assert isinstance(outcome, expected)
                return outcome

    def _encoder(self, needs: AbilityName) -> WorkerHandle:
        """Always the same for a world, since it keeps what it has worked out about the world's facts."""
        self.require(needs)
        encoders = self._fleet.encoders_of(self._material.start.fingerprint)
        if not (able := [lane for lane in encoders if ability_of([lane], needs).available]):
            raise Absent("no encoder answers")
        return min(able, key=lambda lane: (lane.closed, zlib.crc32(f"{self._material.id}{lane.name}".encode())))

    async def _run_on(self, lane: WorkerHandle, errand: StoryTask, sequence: int) -> object:
        line, name, told = self._material.line(lane), uuid.uuid4().hex, None
        await line.run(StartTask(name, errand))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (state := await line.ask(PollTask(name), TaskState)).outcome is None:
            if state.loading:
                deadline = time.monotonic() + PATIENCE_SECONDS
                if state != told:
                    loading = v1.Loading(
                        model=state.loading, done_bytes=state.done_bytes, total_bytes=state.total_bytes
                    )
                    self._notify(v1.Notice(sequence=sequence, loading=loading))
                told = state
            elif time.monotonic() > deadline:
                raise StageError(Code.INTERNAL, f"the {errand.needs} model took over {PATIENCE_SECONDS:g} s")
            await asyncio.sleep(LOADING_POLL_SECONDS if state.total_bytes else POLL_SECONDS)
        return state.outcome
