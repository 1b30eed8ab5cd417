"""The worlds that this router is playing, and the leases on them."""

import asyncio
import dataclasses
import logging
import secrets
import socket
import time
import weakref
from contextlib import suppress

from worldloom import v1
from worldloom.access.caller import Caller
from worldloom.contract.errors import Code, StageError
from worldloom.journal.errors import Conflict, Fenced, JournalError, NotFound, Rewound
from worldloom.journal.journal import Journal
from worldloom.journal.types import Lease, World
from worldloom.router import to_proto
from worldloom.router.budgets import Budgets
from worldloom.router.errors import Reason, RpcError, replaced, stopping
from worldloom.router.fleet.admission import Admission
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.options import RouterOptions
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.session.session import LiveSession
from worldloom.router.session.stalls import Stalls
from worldloom.router.story.director import Director
from worldloom.router.story.inputs import StoryInputs
from worldloom.router.story.story import LiveStory
from worldloom.router.stream.hub import StreamHub
from worldloom.router.waiting import Tasks
from worldloom.telemetry import logs

log = logging.getLogger(__name__)

RENEW_SECONDS = 1.0
REWINDING = " (rewinding)"  # ends a holder's name, so that the router that it fences can tell its player why


@dataclasses.dataclass
class HeldSession:
    """What the manager keeps for each lease."""

    session: LiveSession
    story: StoryInputs
    running: asyncio.Task[None] | None = None  # only while it may be cancelled: its clean-up may not
    published: tuple[int, str] | None = None  # the state and detail that other routers were told last


class SessionManager:
    """Owns this router's leases and live sessions. It starts a session for a player, renews its lease and ends it."""

    def __init__(
        self,
        journal: Journal,
        fleet: Fleet,
        admission: Admission,
        streams: StreamHub,
        budgets: Budgets,
        options: RouterOptions,
    ) -> None:
        self.stopping = False
        self._journal, self._fleet, self._admission = journal, fleet, admission
        self._streams, self._budgets, self._options = streams, budgets, options
        self._holder = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._held: dict[str, HeldSession] = {}
        self._tasks, self._stalls = Tasks(), Stalls()
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._pause_time = 0.0  # when a pause or resume last came through this router

    async def attach(self, world: World, player: AttachedPlayer) -> HeldSession:
        """The newest player wins, also against another router: fencing makes that safe without any wait."""
        async with self._lock(world.id):
            if (held := self._held.get(world.id)) and held.session.lease.epoch < world.epoch:
                self.end(world.id, replaced())  # The lease was lost, and no renewal has noticed yet.
            held = self._held.get(world.id) or await self._start(world)
            held.session.attach(player)
            return held

    def entry_frame(self, world: World) -> int:
        """Where video starts for a subscriber that wants no past frames."""
        session = self._current(world)
        return max(world.frames, session.status.broadcast.entry_frame if session else 0)

    def describe(self, world: World, caller: Caller) -> v1.Session:
        """Labels are the backend's own, so the holder of a token does not see them."""
        state = to_proto.stored_state(world, finished := self._admission.is_finished(world)).state
        if (session := self._current(world)) and not (world.paused or finished):
            state = session.status.state.state
            state = v1.SESSION_STATE_STARTING if state == v1.SESSION_STATE_PAUSED else state  # It is about to resume.
        return to_proto.session_message(world, state, self._fleet.real_time_factor(world.start), caller.scope is None)

    async def set_paused(self, world: World, paused: bool) -> World:
        if self._admission.is_finished(world):
            raise RpcError(Reason.SESSION_FINISHED, "the session has reached its greatest length")
        world = await self._journal.worlds.set_paused(world.id, paused)
        self._pause_time = time.monotonic()
        if held := self._held.get(world.id):
            held.session.set_paused(world.paused)
        return world

    async def rewind(self, world: World, chunks: int) -> World:
        async with self._lock(world.id):
            lease, latest = await self._acquire(world, self._holder + REWINDING)
            self.end(world.id, Rewound())
            try:
                latest.check_timeline(world.timeline)
                world = await self._journal.worlds.rewind(lease, chunks)
            finally:
                await self._journal.leases.release(lease)
            return dataclasses.replace(world, holder=None)

    def end(self, world: str, error: BaseException) -> None:
        """Stop playing a world at once, and tell its player why."""
        if held := self._held.pop(world, None):
            self._streams.withdraw(held.session.status)
            if held.session.player:
                held.session.player.subscriber.end(error)
            held.session.stopping = True
            if held.running:
                held.running.cancel()

    async def maintain(self) -> None:
        """Renew the leases, and exchange pauses, states and drains with the other routers, until cancelled."""
        await asyncio.gather(self._stalls.watch(), self._keep_leases())

    async def stop(self) -> None:
        """Let chunks in progress end. Their worlds keep slots and queue places for the replica that takes over."""
        self.stopping = True
        for held in self._held.values():
            held.session.stop()
        await self._streams.stop()
        await self._tasks.close(self._options.drain_timeout)

    async def _start(self, world: World) -> HeldSession:
        if self.stopping:
            raise stopping()
        await self._admission.require_storage(world.tenant)
        self._fleet.model_of(world.start)  # A world that no worker can play is refused before its lease is taken.
        acquiring = asyncio.create_task(self._acquire(world, self._holder))
        try:
            lease, world = await asyncio.shield(acquiring)
            last = await self._journal.records.last_of(world.id, world.chunks)
            session = LiveSession(
                lease, world, last, self._journal, self._fleet, self._admission, self._stalls, self._options
            )
        except BaseException:
            self._tasks.spawn(self._give_back(acquiring))
            raise
        session.stopping = self.stopping
        story = LiveStory(session, self._fleet)
        held = self._held[world.id] = HeldSession(session, StoryInputs(story, self._budgets))
        self._streams.publish(session.status)
        self._tasks.spawn(self._run(held, story))
        return held

    async def _acquire(self, world: World, holder: str) -> tuple[Lease, World]:
        return await self._journal.leases.acquire(world.id, holder, self._options.lease_ttl, steal=True)

    async def _give_back(self, acquiring: asyncio.Task[tuple[Lease, World]]) -> None:
        with suppress(JournalError):
            lease, _ = await acquiring
            await self._journal.leases.release(lease)

    async def _run(self, held: HeldSession, story: LiveStory) -> None:
        session, error = held.session, None
        logs.session.set(session.world.id)
        story.background.spawn(story.drop_taken_turns())
        story.background.spawn(Director(story, self._journal.records).run())
        self._fleet.watchers.add(session.wakeup)
        held.running = asyncio.current_task()
        try:
            await session.run()
        except Exception as failure:
            error = failure
        finally:
            held.running = None
            if self._held.get(session.world.id) is held:
                del self._held[session.world.id]
            self._streams.withdraw(session.status)
            await story.background.close()
            await session.close()
            await self._release(session, await self._diagnose(session, error) if error else None)

    async def _release(self, session: LiveSession, error: BaseException | None) -> None:
        subscriber = session.player.subscriber if session.player else None
        handing_over = self.stopping and subscriber and not subscriber.ended.is_set() and not error
        if not handing_over:
            with suppress(JournalError, RpcError):  # Then the lease expires.
                async with self._budgets.calls.hold((session.world.tenant, "leaving")):
                    await self._journal.leases.release(session.lease)
            self._admission.wake_queue()
        if subscriber:
            subscriber.end(error or stopping())
        session.status.broadcast.close()

    async def _diagnose(self, session: LiveSession, error: BaseException) -> BaseException:
        """Why the lease was lost, if that is what the error means, or else the error itself."""
        stale = isinstance(error, StageError) and error.reason is Code.STALE_EPOCH
        if not (stale or isinstance(error, Fenced | NotFound | Conflict)):
            return error
        try:
            world = await self._journal.worlds.refresh(session.world)
        except JournalError as failure:
            return failure
        if (world.holder or "").endswith(REWINDING):
            return Rewound()
        if world.epoch != session.lease.epoch:
            return replaced()
        return RpcError(Reason.LEASE_LOST, "the server lost its hold on the session; attach again")

    async def _keep_leases(self) -> None:
        while True:
            try:
                await self._renew(list(self._held.values()))
                self._fleet.note_loads(await self._journal.fleet.loads())
                for held in list(self._held.values()):
                    await self._publish_state(held)
            except JournalError as error:
                log.warning("leases cannot be renewed: %s", error)
            except Exception:
                log.exception("renewing the leases failed")
            await asyncio.sleep(min(RENEW_SECONDS, self._options.lease_ttl / 4))

    async def _renew(self, every: list[HeldSession]) -> None:
        asked = time.monotonic()
        worlds = await self._journal.leases.renew([held.session.lease for held in every], self._options.lease_ttl)
        for held in every:
            if (world := held.session.world.id) not in worlds:
                error = await self._diagnose(held.session, Fenced("the lease is lost"))
                if self._held.get(world) is held:
                    self.end(world, error)
            elif self._pause_time < asked:  # Or else the answer may be older than what the session knows.
                held.session.set_paused(worlds[world].paused)

    async def _publish_state(self, held: HeldSession) -> None:
        state = held.session.status.state
        if held.published != (state.state, state.detail):
            with suppress(Fenced, NotFound):
                await self._journal.worlds.set_state(held.session.lease, to_proto.state_name(state.state), state.detail)
            held.published = state.state, state.detail

    def _current(self, world: World) -> LiveSession | None:
        """The world's session, if this router holds its latest lease."""
        held = self._held.get(world.id)
        return held.session if held and held.session.lease.epoch == world.epoch else None

    def _lock(self, world: str) -> asyncio.Lock:
        return self._locks.setdefault(world, asyncio.Lock())
