"""Keeps the fleet in step with a cluster's directory, and tells the cluster which workers it can best spare."""

import asyncio
from contextlib import suppress

from worldloom.contract.roster import Directory, Member, Roster
from worldloom.journal.errors import JournalError
from worldloom.router.context import Context
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.router.waiting import cancel

RANK_SECONDS = 2.0


class Discovery:
    def __init__(self, context: Context, directory: Directory) -> None:
        self._fleet = context.fleet
        self._journal = context.journal
        self._directory = directory
        self._rosters = directory.rosters()
        self._members: dict[tuple[str, str], Member] = {}  # by name and address
        self._lanes: dict[tuple[str, str], WorkerHandle] = {}
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}

    async def start(self) -> None:
        self._apply(await anext(self._rosters))
        await asyncio.sleep(0)  # for the lanes to appear

    async def run(self) -> None:
        ranking = asyncio.create_task(self._rank())
        try:
            async for roster in self._rosters:
                self._apply(roster)
        finally:
            await cancel(ranking, *self._tasks.values())

    def _apply(self, roster: Roster) -> None:
        self._fleet.pools = list(roster.pools)
        self._members = {(member.name, member.address): member for member in roster.members}
        for key in self._members.keys() - self._tasks.keys():
            self._tasks[key] = asyncio.create_task(self._keep(key))
        for key, lane in list(self._lanes.items()):
            if member := self._members.get(key):
                lane.pool, lane.leaving = member.pool, member.leaving
            else:
                self._fleet.lanes.remove(self._lanes.pop(key))
                lane.retire()
        self._fleet.changed()

    async def _keep(self, key: tuple[str, str]) -> None:
        """A worker that is listed again while its old lane winds down gets a new one afterwards."""
        while member := self._members.get(key):
            async with self._directory.connect(member) as worker:
                if member := self._members.get(key):
                    lane = self._lanes[key] = self._fleet.new_lane(member.pool, worker)
                    lane.leaving = member.leaving
                    self._fleet.lanes.append(lane)
                    self._fleet.lanes.sort(key=lambda lane: lane.name)  # so that routers pack the same ones
                    await lane.watch()
        del self._tasks[key]

    async def _rank(self) -> None:
        while True:
            with suppress(JournalError):
                loads = self._fleet.note_loads(await self._journal.fleet.loads())
                # Of two with as many worlds, one that takes no more should go first.
                costs = {
                    lane.name: 2 * loads[lane.name].slots - lane.closed
                    for lane in self._fleet.lanes
                    if lane.stage != "encoder" and not lane.leaving
                }
                await self._directory.rank(costs)
            await asyncio.sleep(RANK_SECONDS)
