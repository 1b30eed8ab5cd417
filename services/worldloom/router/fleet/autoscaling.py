"""The whole fleet at one moment, for autoscalers and dashboards. Take the maximum over routers, never the sum."""

import math
from collections import Counter
from dataclasses import dataclass

from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from worldloom.contract.messages import Description
from worldloom.contract.options import STAGES
from worldloom.contract.roster import Pool
from worldloom.journal.errors import JournalError
from worldloom.journal.types import Bookings, Claim, World
from worldloom.router.context import Context
from worldloom.router.fleet.demand import Demand, add_queue
from worldloom.router.fleet.worker import WorkerHandle

WORLDS_PER_ENCODER = 32  # unless its pool says otherwise


@dataclass(frozen=True)
class FleetSnapshot:
    demands: list[Demand]
    playing: int
    queued: int


async def take_snapshot(context: Context) -> FleetSnapshot:
    bookings, fleet = await context.journal.fleet.bookings(), context.fleet
    demands = {pool.name: _empty_demand(context, pool) for pool in fleet.pools}
    for stage in STAGES:
        own = [demand for demand in demands.values() if demand.pool.stage == stage]
        places = _places(context, bookings, stage)
        for world in bookings.worlds.values():
            if lane := places.get(world.id):
                demands[lane.pool.name].playing += _slots(context, lane.pool, world)
        # An encoder takes no slot, so every live world counts against one of its pools.
        waiting = [world for world in bookings.worlds.values() if world.id not in places]
        add_queue(own, (_needs(context, own, world) for world in waiting))
    return FleetSnapshot(list(demands.values()), len(bookings.worlds) - len(bookings.queued), len(bookings.queued))


async def demand_document(context: Context) -> object | None:
    try:
        census = await take_snapshot(context)
    except JournalError:
        return None
    parts = ("playing", "queued", "spare", "slots", "slots_per_worker", "workers")
    pools = {demand.pool.name: {part: getattr(demand, part) for part in parts} for demand in census.demands}
    return {"sessions": census.playing + census.queued, "pools": pools}


async def fleet_gauges(context: Context) -> list[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        gauges.append(family := GaugeMetricFamily(f"worldloom_{name}", meaning, labels=labels))
        return family

    gauges: list[Metric] = []
    workers = gauge("workers", "Workers, as this router finds them.", "pool", "stage", "state")
    counts = Counter((lane.pool.name, _state(lane)) for lane in context.fleet.lanes)
    for pool in context.fleet.pools:
        for state in ("open", "closed", "down"):
            workers.add_metric((pool.name, pool.stage, state), counts[pool.name, state])
    journal_up = gauge("journal_up", "Whether the database took a write during this scrape.")
    try:
        health = await context.journal.storage.health()
        census = await take_snapshot(context)
    except JournalError:  # The rest is left out, so that an autoscaler holds still.
        journal_up.add_metric((), 0)
        return gauges
    journal_up.add_metric((), 1)
    gauge("journal_behind", "Whether the blob store is ahead of the database.").add_metric((), health.behind)
    gauge("journal_trash_blobs", "Blobs that wait to be deleted.").add_metric((), health.trash_blobs)
    gauge("live_sessions", "Worlds that play or wait, through any router.").add_metric(
        (), census.playing + census.queued
    )
    gauge("queued_sessions", "Worlds that wait for a slot.").add_metric((), census.queued)
    slots = gauge("slots", "Slots on workers that take worlds.", "pool", "stage")
    wanted = gauge("demand_slots", "Slots wanted: playing, queued and spare.", "pool", "stage", "part")
    needed = gauge("demand_workers", "Workers that hold the slots wanted.", "pool", "stage")
    for demand in census.demands:
        names = (demand.pool.name, demand.pool.stage)
        slots.add_metric(names, counts[demand.pool.name, "open"] * (demand.slots_per_worker or 0))
        needed.add_metric(names, demand.workers)
        for part in ("playing", "queued", "spare"):
            wanted.add_metric((*names, part), getattr(demand, part))
    return gauges


def _state(lane: WorkerHandle) -> str:
    return "down" if not lane.healthy else "closed" if lane.closed else "open"


def _places(context: Context, bookings: Bookings, stage: str) -> dict[str, WorkerHandle]:
    """A world that is moving has two workers, and counts where it is going."""
    lanes = sorted((lane for lane in context.fleet.lanes if lane.stage == stage), key=lambda lane: not lane.draining)
    return {world: lane for lane in lanes for world in bookings.workers.get(lane.name, ())}


def _empty_demand(context: Context, pool: Pool) -> Demand:
    closed = sum(lane.closed and not lane.leaving for lane in context.fleet.lanes if lane.pool.name == pool.name)
    return Demand(pool, _capacity(context, pool, context.fleet.description_of(pool)), closed)


def _capacity(context: Context, pool: Pool, description: Description | None) -> int | None:
    """A denoiser can run out of cache pages before it runs out of time."""
    if pool.stage == "encoder":
        return pool.slots or WORLDS_PER_ENCODER
    slots = context.fleet.slots_in(pool, description)
    if description and description.cache_pages:
        pages = description.model.default.cost.cache_pages(description.model.default.defaults)
        return max(1, min(slots, description.cache_pages // max(pages, 1)))
    return slots or None


def _slots(context: Context, pool: Pool, world: World) -> int:
    description = context.fleet.description_of(pool)
    if pool.stage == "encoder" or not description:
        return 1
    claim = context.admission.claim(pool, description, world.tenant, world.start)
    return max(1, math.ceil(_share(claim) * (_capacity(context, pool, description) or 1) - 1e-9))


def _share(claim: Claim) -> float:
    return max(claim.slots / claim.worker_slots, claim.pages / claim.worker_pages if claim.worker_pages else 0)


def _needs(context: Context, demands: list[Demand], world: World) -> dict[str, int]:
    def fits(pool: Pool) -> bool:
        description = context.fleet.description_of(pool)
        claim = description and context.admission.claim(pool, description, world.tenant, world.start)
        return context.fleet.has_weights(pool, world.start.fingerprint) and not (claim and _share(claim) > 1)

    return {demand.pool.name: _slots(context, demand.pool, world) for demand in demands if fits(demand.pool)}
