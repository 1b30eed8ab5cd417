"""Keeps the fleet in step with a cluster's directory, and tells the cluster which workers it can best spare."""

import asyncio
from contextlib import suppress

from worldloom.contract.roster import Directory, Member, Roster
from worldloom.journal.errors import JournalError
from worldloom.journal.journal import Journal
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.router.waiting import cancel

RANK_SECONDS = 2.0


class Discovery:
    """Owns a task and a handle for each worker that the directory lists."""

    def __init__(self, directory: Directory, fleet: Fleet, journal: Journal) -> None:
        self._directory, self._fleet, self._journal = directory, fleet, journal
        self._rosters = directory.rosters()
        self._members: dict[tuple[str, str], Member] = {}  # by name and address
        self._workers: dict[tuple[str, str], WorkerHandle] = {}
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}

    async def start(self) -> None:
        self._apply(await anext(self._rosters))
        await asyncio.sleep(0)  # for the handles to appear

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
        for key, worker in list(self._workers.items()):
            if member := self._members.get(key):
                worker.pool, worker.leaving = member.pool, member.leaving
            else:
                self._fleet.workers.remove(self._workers.pop(key))
                worker.retire()
        self._fleet.refresh()

    async def _keep(self, key: tuple[str, str]) -> None:
        """A worker that is listed again while its old handle winds down gets a new one afterwards."""
        while member := self._members.get(key):
            async with self._directory.connect(member) as client:
                if member := self._members.get(key):
                    worker = self._workers[key] = self._fleet.new_handle(member.pool, client)
                    worker.leaving = member.leaving
                    self._fleet.workers.append(worker)
                    self._fleet.workers.sort(key=lambda worker: worker.name)  # so that routers pack the same ones
                    await worker.watch()
        del self._tasks[key]

    async def _rank(self) -> None:
        while True:
            with suppress(JournalError):
                loads = self._fleet.note_loads(await self._journal.fleet.loads())
                # Of two with as many worlds, one that takes no more should go first.
                costs = {
                    worker.name: 2 * loads[worker.name].slots - worker.closed
                    for worker in self._fleet.workers
                    if worker.stage != "encoder" and not worker.leaving
                }
                await self._directory.rank(costs)
            await asyncio.sleep(RANK_SECONDS)
