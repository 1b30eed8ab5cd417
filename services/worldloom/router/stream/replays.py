"""Video from a world's past. Spectators who are at the same frame share one decoder, as they do when they are live."""

import asyncio
from collections.abc import Hashable

from worldloom.journal.types import World
from worldloom.router.budgets import WAIT_SECONDS, Budgets
from worldloom.router.errors import explain
from worldloom.router.stream.broadcast import Broadcast, LiveSources, Subscriber
from worldloom.router.stream.playback import WorldReader
from worldloom.router.waiting import cancel

POLL_SECONDS = 0.05  # for a chunk that is about to be committed, or to become final
GATHER_SECONDS = 0.05  # for other spectators who have lost the same source
CATCH_UP_SECONDS = 60  # of video. A subscriber who is no further behind has only lost the live stream
STRAGGLER_SECONDS = 1.0  # for which subscribers wait for one who is slower
STALLED_SECONDS = 5.0  # after which a replay that nobody reads gives its decoder back


class Replay(Broadcast):
    """A broadcast of past frames from `entry_frame` on. Unlike a live one, it goes at the pace of its subscribers."""

    has_decoder = False
    task: asyncio.Task[None]

    def take_over(self, other: "Replay") -> None:
        for subscriber in other.subscribers:
            subscriber.wants_key_frame = True
        self.subscribers, other.subscribers = self.subscribers | other.subscribers, {}

    async def wait_for_room(self) -> None:
        """Let go of those who do not make room in time. They come back to a replay of their own once they have."""
        for seconds, until in ((STALLED_SECONDS, asyncio.FIRST_COMPLETED), (STRAGGLER_SECONDS, asyncio.ALL_COMPLETED)):
            if all(subscriber.has_room for subscriber in self.subscribers):
                return
            waits = [asyncio.create_task(subscriber.room()) for subscriber in self.subscribers]
            try:
                await asyncio.wait(waits, timeout=seconds, return_when=until)
            finally:
                await cancel(*waits)
        self.let_go([subscriber for subscriber in self.subscribers if not subscriber.has_room])


class Replays:
    """Owns the running replays, and merges those of one world that come to the same frame."""

    def __init__(self, live: LiveSources, reader: WorldReader, budgets: Budgets) -> None:
        self._live, self._reader, self._budgets = live, reader, budgets
        self._groups: dict[Hashable, list[Replay]] = {}  # those that may merge

    async def host(self, world: World, subscriber: Subscriber, playing: bool) -> World:
        """Give the subscriber frames until it can join live video, or stops reading. Gives the world as it is then."""
        key = subscriber if playing else (world.id, world.timeline)  # A player waits for nobody.
        group = self._groups.setdefault(key, [])
        if not (replay := next((each for each in group if each.entry_frame == subscriber.next_frame), None)):
            group.append(replay := Replay(world, subscriber.next_frame))
            replay.task = asyncio.create_task(self._run(replay, group, playing))
        try:
            return await replay.add(subscriber)
        finally:
            for each in group[:]:
                each.subscribers.pop(subscriber, None)
                if not each.subscribers:
                    group.remove(each)
                    each.task.cancel()
            if not group and self._groups.get(key) is group:
                del self._groups[key]

    async def _run(self, replay: Replay, group: list[Replay], playing: bool) -> None:
        world = replay.world
        owner = (world.tenant,) if playing else (world.tenant, world.id)
        if playing or world.frames - replay.entry_frame <= CATCH_UP_SECONDS * world.start.clock.fps:
            place = self._budgets.catch_ups.hold(owner)
        else:
            place = self._budgets.replays.hold(owner, timeout=WAIT_SECONDS)
        try:
            await asyncio.sleep(0 if playing else GATHER_SECONDS)
            async with place:
                replay.has_decoder = True
                await self._play(replay, group)
        except Exception as error:
            replay.end(explain(error))
        finally:
            if replay in group:
                group.remove(replay)
            replay.close()

    async def _play(self, replay: Replay, group: list[Replay]) -> None:
        with self._reader.playback(replay.world) as playback:
            while not (self._live.stopping or self._live.admits(replay.world, replay.entry_frame)):
                if (frame := replay.entry_frame) < replay.world.final_frames:
                    await replay.wait_for_room()
                    _merge(replay, group)
                    if not replay.subscribers:
                        return
                    await playback.play_chunk(frame, replay.show, replay.begin(frame))
                else:
                    if frame < replay.world.frames:
                        self._live.expect_joiner(replay.world)
                    await asyncio.sleep(POLL_SECONDS)
                replay.world = await self._reader.refresh(replay.world)


def _merge(replay: Replay, group: list[Replay]) -> None:
    """Between two chunks, join another replay that has come to the same frame."""
    for other in [other for other in group if other is not replay and other.entry_frame == replay.entry_frame]:
        if other.has_decoder:
            return other.take_over(replay)
        replay.take_over(other)
        group.remove(other)
        other.task.cancel()
    return None
