"""Finds each subscriber its frames: from a live session, a follower of another router's session, or a replay."""

import asyncio

from worldloom.journal.journal import Journal
from worldloom.journal.types import World
from worldloom.router.budgets import Budgets
from worldloom.router.fleet.admission import Admission
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.stream.broadcast import LiveSource, LiveSources, Subscriber
from worldloom.router.stream.follower import Follower
from worldloom.router.stream.playback import WorldReader
from worldloom.router.stream.replays import POLL_SECONDS, Replays
from worldloom.router.waiting import Tasks


class StreamHub:
    """Owns the list of this router's live broadcasts, and the followers and replays that fill the gaps."""

    def __init__(self, journal: Journal, fleet: Fleet, admission: Admission, budgets: Budgets, timeout: float) -> None:
        self.reader = WorldReader(journal, fleet, timeout)
        self._admission = admission
        self._live = LiveSources()
        self._replays = Replays(self._live, self.reader, budgets)
        self._followers = Tasks()

    def publish(self, source: LiveSource) -> None:
        """A session's broadcast takes the place of a follower's, whose subscribers then find their way to it."""
        world = source.broadcast.world.id
        if isinstance(earlier := self._live.by_world.get(world), Follower):
            earlier.broadcast.close()
        self._live.by_world[world] = source

    def withdraw(self, source: LiveSource) -> None:
        if self._live.by_world.get(world := source.broadcast.world.id) is source:
            del self._live.by_world[world]

    async def feed(self, world: World, subscriber: Subscriber, playing: bool) -> None:
        """Replay from the journal until the subscriber can share live packets, and again if their source stops."""
        while not (self._live.stopping or subscriber.ended.is_set()):
            if self._live.admits(world, subscriber.next_frame):
                source = self._live.by_world.get(world.id) or self._follow(world)
                await source.broadcast.host(subscriber, source.state)
            elif not subscriber.has_room:
                await subscriber.room()
            elif subscriber.next_frame < world.frames:
                world = await self._replays.host(world, subscriber, playing)
                continue  # with no wait, in which the live chunk could begin without this subscriber
            else:
                await asyncio.sleep(POLL_SECONDS)
            world = await self.reader.refresh(world)

    async def stop(self) -> None:
        self._live.stopping = True
        await self._followers.close()

    def _follow(self, world: World) -> Follower:
        async def run() -> None:
            try:
                await follower.run()
            finally:
                self.withdraw(follower)
                follower.broadcast.close()

        self.publish(follower := Follower(world, self.reader, self._admission))
        self._followers.spawn(run())
        return follower
