"""A world's place on a denoiser and a decoder: taking it, mending it, moving it and giving it up."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable, Mapping
from typing import cast

from worldloom.contract.errors import StageError
from worldloom.contract.roster import StageName
from worldloom.journal.errors import Corrupt, Full, OverQuota, Unavailable
from worldloom.journal.types import Lease, World
from worldloom.router import metrics
from worldloom.router.fleet.admission import SLOTTED, Admission
from worldloom.router.fleet.calls import UNHURRIED, URGENT
from worldloom.router.fleet.conditioning import ConditioningCache
from worldloom.router.fleet.remote import RemoteDecoder, RemoteDenoiser, RemoteState
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.router.session.restore import Restore
from worldloom.router.waiting import cancel

log = logging.getLogger(__name__)

MOVE_RETRY_SECONDS = 0.5
States = dict[StageName, RemoteState]


class Placement:
    def __init__(
        self, lease: Lease, world: World, material: ConditioningCache, admission: Admission, wake: Callable[[], None]
    ) -> None:
        self._lease = lease
        self._world = world
        self._material = material
        self._admission = admission
        self._wake = wake
        self.compacts = admission.compacts(world.tenant, world.start)
        self._states: States = {}
        self._target: States = {}  # of a move
        self._move: asyncio.Task[bool] | None = None
        # Each state has an epoch of its own above the lease's, so a late call for an earlier one can do it no harm.
        self._epochs = itertools.count(lease.epoch << 32)

    @property
    def taken(self) -> bool:
        return bool(self._states)

    @property
    def denoiser(self) -> RemoteDenoiser:
        return cast(RemoteDenoiser, self._states["denoiser"])

    @property
    def decoder(self) -> RemoteDecoder:
        return cast(RemoteDecoder, self._states["decoder"])

    def broken(self) -> list[StageName]:
        return [stage for stage, state in self._states.items() if not state.sound]

    def ready(self, chunks: int) -> bool:
        return self.taken and all(state.sound and state.position == chunks for state in self._states.values())

    async def take(self, idle: bool) -> int:
        """Try once. Gives 0 if it now has its slots, or else its position in the queue."""
        lanes = await self._admission.admit(self._lease, self._world, idle)
        if isinstance(lanes, int):
            return lanes
        await self._occupy(self._new_states(lanes))
        return 0

    async def replace_failed(self) -> bool:
        """Put new states in place of the broken ones, ahead of the queue. False if there is no worker for them yet."""
        await self._stop_moving()
        avoid = {stage: self._states[stage].lane.name for stage in self.broken()}
        lanes = await self._admission.reserve(self._lease, self._world, list(avoid), avoid)
        if lanes:
            await self._occupy(self._new_states(lanes))
        return lanes is not None

    async def requeue_if_displaced(self) -> bool:
        """If it is broken because a worker was taken away, free its other slot and go to the front of the queue."""
        if not any(self._states[stage].lane.leaving for stage in self.broken()):
            return False
        await self._admission.displace(self._lease, self._world)
        await self.close()
        return True

    async def restore(self, chunks: int, decoder_only: bool = False) -> None:
        await self._restorer(URGENT)(chunks, None if decoder_only else self.denoiser, self.decoder)

    async def follow_drain(self, settled: Callable[[], int]) -> bool:
        """Call between chunks. Builds the world on another worker while it plays on, and switches once that is done.

        Gives whether this call waited for anything.
        """
        if self._move is None:
            if any(state.lane.draining for state in self._states.values()):
                self._move = asyncio.create_task(self._build_target(settled))
                self._move.add_done_callback(lambda _: self._wake())
        elif self._move.done():
            if self._move.result() and await self._catch_up(URGENT, settled()):
                target, self._target = self._target, {}
                await self._occupy(target)
            await self._stop_moving()
            return True
        return False

    async def leave(self) -> None:
        """Give up the slots, or the place in the queue."""
        await self.close()
        await self._admission.leave(self._lease)

    async def close(self) -> None:
        """Free what the workers hold."""
        await cancel(self._move)
        for state in (*self._states.values(), *self._target.values()):
            state.close()
        self._states, self._target, self._move = {}, {}, None
        await self._material.release()

    async def _build_target(self, settled: Callable[[], int]) -> bool:
        started = time.monotonic()
        for stage in SLOTTED:
            if self._states[stage].lane.draining and (lanes := await self._reserve_elsewhere(stage)):
                self._target |= self._new_states(lanes)
        while self._target and await self._catch_up(UNHURRIED, reached := settled()):
            if settled() - reached <= 1:
                metrics.RESTORES.labels("move").observe(time.monotonic() - started)
                return True
        await asyncio.sleep(MOVE_RETRY_SECONDS)
        return False

    async def _reserve_elsewhere(self, stage: StageName) -> Mapping[StageName, WorkerHandle] | None:
        here = self._states[stage].lane
        try:
            lanes = await self._admission.reserve(self._lease, self._world, [stage], {stage: here.name})
        except (Unavailable, Full, OverQuota):
            return None
        return lanes if lanes and lanes[stage] is not here else None

    async def _catch_up(self, allowance: float, chunks: int) -> bool:
        denoiser = cast(RemoteDenoiser | None, self._target.get("denoiser"))
        decoder = cast(RemoteDecoder | None, self._target.get("decoder"))
        try:
            await self._restorer(allowance)(chunks, denoiser, decoder)
        except (StageError, Unavailable, Full, Corrupt) as error:
            log.warning("session %s stays where it is for now: %s", self._world.id, error)
            return False
        return True

    async def _stop_moving(self) -> None:
        await cancel(self._move)
        target, self._target, self._move = self._target, {}, None
        for state in target.values():
            state.close()
        if target:
            await self._occupy({})

    async def _occupy(self, states: States) -> None:
        for stage, state in states.items():
            if stage in self._states:
                self._states[stage].close()
            self._states[stage] = state
        await self._admission.keep_only(self._lease, [state.lane for state in self._states.values()])

    def _new_states(self, lanes: Mapping[StageName, WorkerHandle]) -> States:
        material, epoch = self._material, next(self._epochs)
        return {
            stage: RemoteDenoiser(material, lane, material.id, epoch)
            if stage == "denoiser"
            else RemoteDecoder(material, lane, material.id, epoch, material.start.codec)
            for stage, lane in lanes.items()
        }

    def _restorer(self, allowance: float) -> Restore:
        def spare_decoder() -> RemoteDecoder:
            return RemoteDecoder.borrowed(self._material, self.decoder.lane, "h264")

        return Restore(self._material, self._lease, self.compacts, allowance, spare_decoder)
