"""The worlds that this router is playing or following, and the leases on them."""

import asyncio
import dataclasses
import secrets
import socket
import time
import weakref
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from worldloom import v1
from worldloom.access.access import Access
from worldloom.access.caller import Caller
from worldloom.contract.worker import Workers
from worldloom.journal.errors import JournalError, Rewound
from worldloom.journal.journal import Journal
from worldloom.journal.types import Lease, World
from worldloom.router import to_proto
from worldloom.router.budgets import Budgets
from worldloom.router.context import Context
from worldloom.router.errors import RpcError, explain, replaced, stopping
from worldloom.router.fleet.admission import Admission
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.options import RouterOptions
from worldloom.router.session.diagnosis import REWINDING, diagnose
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.session.session import LiveSession
from worldloom.router.stream.broadcast import Broadcast
from worldloom.router.stream.follower import Follower
from worldloom.router.waiting import cancel


class Router:
    def __init__(self, options: RouterOptions, journal: Journal, access: Access, workers: Workers) -> None:
        fleet = Fleet(workers, options, self._wake_all)
        admission = Admission(journal, fleet, access, options.max_queue, self._wake_queued)
        self.context = Context(options, journal, access, fleet, admission, Budgets(access, options.max_replays))
        self.stopping = False
        self._holder = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._journal = journal
        self._drivers: dict[str, LiveSession] = {}
        self._followers: dict[str, Follower] = {}
        self._running: dict[LiveSession | Follower, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.paused_at = 0.0  # when a pause or resume last came through this router

    def drivers(self) -> list[LiveSession]:
        return list(self._drivers.values())

    async def attach(self, world: World, player: AttachedPlayer) -> LiveSession:
        """The newest player wins, also against another router: fencing makes that safe without any wait."""
        async with self._lock(world.id):
            driver = self._drivers.get(world.id)
            if driver and driver.lease.epoch < world.epoch:  # the lease was lost, and that is not yet known
                self.end(world.id, replaced())
                driver = None
            driver = driver or await self._take(world)
            driver.attach(player)
            return driver

    def is_live(self, world: World, next_frame: int) -> bool:
        """Whether a viewer that has every frame before this one can join an audience."""
        if source := self._drivers.get(world.id) or self._followers.get(world.id):
            return source.audience.timeline == world.timeline and source.audience.admits(next_frame)
        return next_frame >= world.start.clock.first_frame(world.chunks)

    def audience(self, world: World) -> Broadcast:
        source = self._drivers.get(world.id) or self._followers.get(world.id)
        if source is None:
            source = self._followers[world.id] = Follower(self.context, world)
            self._spawn(self._follow(world.id, source))
        return source.audience

    def entry_frame(self, world: World) -> int:
        """Where video starts for a viewer that wants no past frames."""
        driver = self._drivers.get(world.id)
        committed = world.start.clock.first_frame(world.chunks)
        return (
            max(committed, driver.audience.entry_frame) if driver and driver.lease.epoch == world.epoch else committed
        )

    def state(self, world: World) -> v1.StateChange:
        driver = self._drivers.get(world.id)
        finished = self.context.finished(world)
        if driver and driver.lease.epoch == world.epoch and not world.paused and not finished:
            state = driver.audience.state
            return v1.StateChange(state=v1.SESSION_STATE_STARTING) if state.state == v1.SESSION_STATE_PAUSED else state
        return to_proto.stored_state(world, finished)

    def session(self, world: World, caller: Caller) -> v1.Session:
        """Labels are the backend's own, so the holder of a token does not see them."""
        factor = self.context.fleet.real_time_factor(world.start)
        return to_proto.session_message(world, self.state(world), real_time_factor=factor, labels=caller.scope is None)

    def note_paused(self, world: World) -> None:
        self.paused_at = time.monotonic()
        if driver := self._drivers.get(world.id):
            driver.set_paused(world.paused)

    async def rewind(self, world: World, chunks: int) -> World:
        async with self._lock(world.id):
            ttl = self.context.options.lease_ttl
            lease, latest = await self._journal.leases.acquire(world.id, self._holder + REWINDING, ttl, steal=True)
            self.end(world.id, Rewound())
            try:
                if latest.timeline != world.timeline:
                    raise Rewound()
                world = await self._journal.worlds.rewind(lease, chunks)
            finally:
                await self._journal.leases.release(lease)
            return dataclasses.replace(world, holder=None)

    def end(self, world: str, error: BaseException) -> None:
        """Stop playing a world at once, and tell its player why."""
        if driver := self._drivers.pop(world, None):
            if driver.player:
                driver.player.viewer.end(error)
            driver.stopping = True
            if task := self._running.get(driver):
                task.cancel()

    async def stop(self) -> None:
        """Let chunks in progress end. Their worlds keep slots and queue places for the replica that takes over."""
        self.stopping = True
        for driver in self.drivers():
            driver.stopping = True
            driver.wake()
        await cancel(*(self._running.get(follower) for follower in self._followers.values()))
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=self.context.options.drain_timeout)
        await cancel(*self._tasks)

    async def _take(self, world: World) -> LiveSession:
        if self.stopping:
            raise stopping()
        await self.context.require_storage(world.tenant)
        controls = self.context.fleet.model_of(world.start).controls
        ttl = self.context.options.lease_ttl
        acquiring = asyncio.create_task(self._journal.leases.acquire(world.id, self._holder, ttl, steal=True))
        try:
            lease, world = await asyncio.shield(acquiring)
            last = await self._journal.records.chunks(world.id, range(world.chunks)[-1:])
        except BaseException:
            self._spawn(self._give_back(acquiring))
            raise
        driver = LiveSession(self.context, lease, world, last[0] if last else None, controls)
        driver.stopping = self.stopping
        self._drivers[world.id] = driver
        self._spawn(self._drive(driver))
        if (follower := self._followers.pop(world.id, None)) and (task := self._running.get(follower)):
            task.cancel()
        return driver

    async def _give_back(self, acquiring: asyncio.Task[tuple[Lease, World]]) -> None:
        with suppress(JournalError):
            lease, _ = await acquiring
            await self._journal.leases.release(lease)

    async def _drive(self, driver: LiveSession) -> None:
        error: BaseException | None = None
        try:
            await self._run(driver)
        except Exception as failure:
            error = failure
        finally:
            if self._drivers.get(driver.world.id) is driver:
                del self._drivers[driver.world.id]
            await driver.close()
            player = driver.player
            error = await diagnose(self._journal, driver, error) if error else None
            handing_over = self.stopping and player and not player.viewer.ended.is_set() and not error
            if not handing_over:
                with suppress(JournalError, RpcError):  # then it expires
                    async with self.context.budgets.calls.hold((driver.world.tenant, "leaving")):
                        await self._journal.leases.release(driver.lease)
                self._wake_queued()
            if player:
                player.viewer.end(error or stopping())
            driver.audience.close()

    async def _follow(self, world: str, follower: Follower) -> None:
        try:
            await self._run(follower)
        except Exception as error:
            refusal = explain(error)
            for viewer in follower.audience.viewers:
                viewer.end(refusal)
        finally:
            if self._followers.get(world) is follower:
                del self._followers[world]
            follower.audience.close()

    async def _run(self, source: LiveSession | Follower) -> None:
        """While this runs, its task may be cancelled. The clean-up that follows may not."""
        self._running[source] = asyncio.current_task()  # type: ignore[assignment]
        try:
            await source.run()
        finally:
            del self._running[source]

    def _lock(self, world: str) -> asyncio.Lock:
        return self._locks.setdefault(world, asyncio.Lock())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _wake_all(self) -> None:
        for driver in self.drivers():
            driver.wake()

    def _wake_queued(self) -> None:
        for driver in self.drivers():
            if driver.audience.state.queue_position:
                driver.wake()
