"""Slots and the queue for them. Both live in the journal, so every router sees the same."""

import asyncio
import math
import time
import weakref
from collections.abc import Mapping, Sequence
from functools import partial

from worldloom.access.access import Access
from worldloom.contract.messages import Description
from worldloom.contract.roster import Pool, StageName
from worldloom.journal.journal import Journal
from worldloom.journal.sharing import over_quota
from worldloom.journal.types import Claim, Lease, Start, World
from worldloom.router.budget import fair_share
from worldloom.router.budgets import Budgets
from worldloom.router.errors import Reason, RpcError
from worldloom.router.fleet import sizing
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.packing import choose
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.world.errors import InputError

SLOTTED: tuple[StageName, ...] = ("denoiser", "decoder")
LOOK_SECONDS = 0.1

Slotted = dict[StageName, WorkerHandle]  # the workers on which a world has slots


class Admission:
    """Decides which worlds may play, within their tenants' quotas, and books their slots on the workers."""

    def __init__(self, journal: Journal, fleet: Fleet, access: Access, budgets: Budgets, max_queue: int) -> None:
        self._reservations, self._storage = journal.fleet, journal.storage
        self._fleet, self._access, self._budgets, self._max_queue = fleet, access, budgets, max_queue
        self._looked: dict[str, float] = {}  # when an idle world last looked at each pool's queue
        self._queued: weakref.WeakValueDictionary[str, asyncio.Event] = weakref.WeakValueDictionary()  # by world

    def storage_quota(self, tenant: str) -> int | None:
        return self._access.quota(tenant).storage_bytes

    async def require_storage(self, tenant: str) -> int | None:
        """Refuse early a tenant that has none left. Gives its quota, for the transaction that stores something."""
        if (quota := self.storage_quota(tenant)) is not None and await self._storage.tenant_bytes(tenant) >= quota:
            raise over_quota(tenant, quota)
        return quota

    def is_finished(self, world: World) -> bool:
        limit = self.chunk_limit(world.tenant, world.start)
        return limit is not None and world.chunks >= limit

    def chunk_limit(self, tenant: str, start: Start) -> int | None:
        return sizing.chunk_limit(start.settings, start.max_seconds, self._access.quota(tenant).session_seconds)

    def is_endless(self, tenant: str, start: Start) -> bool:
        """Whether the world can outgrow its memory budget, and so needs spare pages."""
        limit = self.chunk_limit(tenant, start)
        return limit is None or limit > start.settings.memory_budget + 1

    def check_size(self, tenant: str, start: Start) -> None:
        """Refuse a world that no denoiser could hold even alone."""
        known = self._fleet.denoisers_known(start.fingerprint)
        claims = [self.claim(pool, description, tenant, start) for pool, description in known if description]
        if claims and len(claims) == len(known) and all(claim.pages > claim.worker_pages for claim in claims):
            raise InputError(
                f"these settings need {claims[0].pages} cache pages and the largest denoiser has "
                f"{max(claim.worker_pages for claim in claims)}; lower memory_budget or the size, "
                "or raise the server's --cache-gib"
            )

    async def admit(self, lease: Lease, world: World, idle: bool, wakeup: asyncio.Event) -> Slotted | int:
        """The workers on which the world now has slots, or its position in the queue.

        A world that is `idle` has nothing to do yet, so no other gives up its slots for it. While it is queued,
        `wakeup` is set whenever one of this router's worlds takes or frees slots.
        """
        self._queued[world.id] = wakeup
        async with self._budgets.calls.hold((world.tenant, "booking")):
            admitted = await self._admit(lease, world, idle)
        if not isinstance(admitted, int):
            self._leave_queue(world.id)
        return admitted

    def wake_queue(self) -> None:
        for wakeup in self._queued.values():
            wakeup.set()

    def shortage(self, start: Start) -> str:
        """Why a world has no slots, for its player."""
        missing = [stage for stage in SLOTTED if not self._fleet.serving(stage, start)]
        return f"no {' or '.join(missing)} with the session's weights answers" if missing else "every slot is taken"

    async def is_wanted(self, world: World) -> bool:
        """Whether a busy world waits for slots like this one's. Of the idle worlds that ask, one at a time is told."""
        pool, now = world.start.fingerprint, time.monotonic()
        if now - self._looked.get(pool, -math.inf) < LOOK_SECONDS:
            return False
        self._looked[pool] = now
        return not all((await self._reservations.queue(pool)).values())

    async def reserve(
        self, lease: Lease, world: World, stages: Sequence[StageName], avoid: Mapping[StageName, str] | None = None
    ) -> Slotted | None:
        """Take a slot on a worker of each stage, or on none, without regard to the queue."""
        loads = self._fleet.note_loads(await self._reservations.loads())
        workers: Slotted = {}
        claims = []
        for stage in stages:
            serving = {worker.name: worker for worker in self._fleet.serving(stage, world.start)}
            possible = [self._claim(worker, world.tenant, world.start) for worker in serving.values()]
            if not (claim := choose(world.id, possible, loads, (avoid or {}).get(stage))):
                return None
            workers[stage] = serving[claim.worker]
            claims.append(claim)
        max_live = self._access.quota(world.tenant).live_sessions
        return workers if await self._reservations.reserve(lease, claims, max_live) else None

    async def keep_only(self, lease: Lease, workers: Sequence[WorkerHandle]) -> None:
        names = {worker.name for worker in workers}
        if others := [name for name in await self._reservations.held(lease.world) if name not in names]:
            await self._reservations.unreserve(lease, others)

    async def displace(self, lease: Lease, world: World) -> None:
        await self._reservations.displace(lease, world.start.fingerprint)

    async def leave(self, lease: Lease) -> None:
        await self._reservations.dequeue(lease)
        await self._reservations.unreserve(lease)
        self._leave_queue(lease.world)

    def claim(self, pool: Pool, description: Description, tenant: str, start: Start, worker: str = "") -> Claim:
        denoising, has = pool.stage == "denoiser", self._fleet.slots_in(pool, description)
        delivering = sizing.delivery_share(description, start.settings, start.video)
        cost = description.model.cost(start.settings)
        return Claim(
            worker=worker,
            worker_slots=has,
            slots=sizing.slots_needed(description.model, start.settings, denoising, has, delivering),
            pages=cost.cache_pages(start.settings, self.is_endless(tenant, start)) if denoising else 0,
            worker_pages=description.cache_pages,
        )

    def _leave_queue(self, world: str) -> None:
        self._queued.pop(world, None)
        self.wake_queue()

    async def _admit(self, lease: Lease, world: World, idle: bool) -> Slotted | int:
        self.check_size(world.tenant, world.start)
        pool, max_live = world.start.fingerprint, self._access.quota(world.tenant).live_sessions
        queue = await self._reservations.queue(pool)
        held = await self._reservations.held(world.id)
        if not (held or world.id in queue or await self._reservations.admitting()):
            raise RpcError(Reason.ADMISSION_STOPPED, "the operator has stopped worlds from starting; try again later")
        first = next(iter(queue), world.id) == world.id or held
        if first and (workers := await self.reserve(lease, world, SLOTTED)):
            return workers
        if queue.get(world.id) != idle:
            share = partial(fair_share, self._max_queue, contested=self._access.has_several_tenants())
            await self._reservations.enqueue(lease, pool, share, max_live, idle)
            queue = await self._reservations.queue(pool)
        return [*queue, world.id].index(world.id) + 1

    def _claim(self, worker: WorkerHandle, tenant: str, start: Start) -> Claim:
        assert worker.description
        return self.claim(worker.pool, worker.description, tenant, start, worker.name)
