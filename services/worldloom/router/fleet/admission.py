"""Slots and the queue for them. Both live in the journal, so every router sees the same."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from worldloom.access.access import Access
from worldloom.contract.messages import Description
from worldloom.contract.roster import Pool, StageName
from worldloom.journal.journal import Journal
from worldloom.journal.types import Claim, Lease, Start, World
from worldloom.router.budget import fair_share
from worldloom.router.errors import Reason, RpcError
from worldloom.router.fleet import sizing
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.packing import choose
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.world.errors import InputError

SLOTTED: tuple[StageName, ...] = ("denoiser", "decoder")
LOOK_SECONDS = 0.1


class Admission:
    def __init__(
        self, journal: Journal, fleet: Fleet, access: Access, max_queue: int, on_change: Callable[[], None]
    ) -> None:
        self.on_change = on_change  # tells this router's queued worlds to look again
        self._books = journal.fleet
        self._fleet = fleet
        self._access = access
        self._max_queue = max_queue
        self._looked: dict[str, float] = {}  # when an idle world last looked at each pool's queue

    def chunk_limit(self, tenant: str, start: Start) -> int | None:
        return sizing.chunk_limit(start.settings, start.max_seconds, self._access.quota(tenant).session_seconds)

    def compacts(self, tenant: str, start: Start) -> bool:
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

    async def admit(self, lease: Lease, world: World, idle: bool) -> dict[StageName, WorkerHandle] | int:
        """The workers on which the world now has slots, or its position in the queue.

        A world that is `idle` has nothing to do yet, so no other gives up its slots for it.
        """
        self.check_size(world.tenant, world.start)
        pool, max_live = world.start.fingerprint, self._access.quota(world.tenant).live_sessions
        queue = await self._books.queue(pool)
        held = await self._books.held(world.id)
        if not (held or world.id in queue or await self._books.admitting()):
            raise RpcError(Reason.ADMISSION_STOPPED, "the operator has stopped worlds from starting; try again later")
        first = next(iter(queue), world.id) == world.id or held
        if first and (lanes := await self.reserve(lease, world, SLOTTED)):
            return lanes
        if queue.get(world.id) != idle:
            share = partial(fair_share, self._max_queue, contested=self._access.has_several_tenants())
            await self._books.enqueue(lease, pool, share, max_live, idle)
            queue = await self._books.queue(pool)
        return [*queue, world.id].index(world.id) + 1

    async def is_wanted(self, world: World) -> bool:
        """Whether a busy world waits for slots like this one's. Of the idle worlds that ask, one at a time is told."""
        pool, now = world.start.fingerprint, time.monotonic()
        if now - self._looked.get(pool, -math.inf) < LOOK_SECONDS:
            return False
        self._looked[pool] = now
        return not all((await self._books.queue(pool)).values())

    async def reserve(
        self, lease: Lease, world: World, stages: Sequence[StageName], avoid: Mapping[StageName, str] | None = None
    ) -> dict[StageName, WorkerHandle] | None:
        """Take a slot on a worker of each stage, or on none, without regard to the queue."""
        loads = self._fleet.note_loads(await self._books.loads())
        lanes: dict[StageName, WorkerHandle] = {}
        claims = []
        for stage in stages:
            serving = {lane.name: lane for lane in self._fleet.serving(stage, world.start)}
            possible = [self._claim(lane, world.tenant, world.start) for lane in serving.values()]
            if not (claim := choose(world.id, possible, loads, (avoid or {}).get(stage))):
                return None
            lanes[stage] = serving[claim.worker]
            claims.append(claim)
        max_live = self._access.quota(world.tenant).live_sessions
        return lanes if await self._books.reserve(lease, claims, max_live) else None

    async def keep_only(self, lease: Lease, lanes: Sequence[WorkerHandle]) -> None:
        names = {lane.name for lane in lanes}
        if others := [name for name in await self._books.held(lease.world) if name not in names]:
            await self._books.unreserve(lease, others)

    async def displace(self, lease: Lease, world: World) -> None:
        await self._books.displace(lease, world.start.fingerprint)

    async def leave(self, lease: Lease) -> None:
        await self._books.dequeue(lease)
        await self._books.unreserve(lease)

    def _claim(self, lane: WorkerHandle, tenant: str, start: Start) -> Claim:
        assert lane.description
        return self.claim(lane.pool, lane.description, tenant, start, lane.name)

    def claim(self, pool: Pool, description: Description, tenant: str, start: Start, worker: str = "") -> Claim:
        denoising, has = pool.stage == "denoiser", self._fleet.slots_in(pool, description)
        delivering = sizing.delivery_share(description, start.settings, start.video)
        cost = description.model.cost(start.settings)
        return Claim(
            worker=worker,
            worker_slots=has,
            slots=sizing.slots_needed(description.model, start.settings, denoising, has, delivering),
            pages=cost.cache_pages(start.settings, self.compacts(tenant, start)) if denoising else 0,
            worker_pages=description.cache_pages,
        )
