"""Video from a world's past. Spectators who are at the same frame share one decoder, as they do when they are live."""

import asyncio
from collections.abc import Hashable

from worldloom.contract.messages import Frames
from worldloom.journal.types import Chunk, World
from worldloom.router.budgets import PATIENCE_SECONDS
from worldloom.router.errors import explain
from worldloom.router.manager import Router
from worldloom.router.stream.subscriber import Subscriber
from worldloom.router.waiting import cancel

POLL_SECONDS = 0.05  # for a commit that is about to happen
GATHER_SECONDS = 0.05  # for other spectators who have lost the same source
CATCH_UP_SECONDS = 60  # of video. A viewer who is no further behind has only lost the live stream
STRAGGLER_SECONDS = 1.0  # for which viewers wait for one who is slower
STALLED_SECONDS = 5.0  # after which a replay that nobody reads gives its decoder back


class Replay:
    """One decoder, and the viewers who need the frames from `entry_frame` on."""

    def __init__(self, world: World, frame: int) -> None:
        self.world = world
        self.entry_frame = frame  # the first that can still be made a key frame, for one who joins now
        self.viewers: dict[Subscriber, asyncio.Future[World]] = {}  # each is told the world as it is when it is let go
        self.has_decoder = False
        self.task: asyncio.Task[None] | None = None

    def stop(self) -> None:
        if self.task:
            self.task.cancel()

    def let_go(self, viewers: list[Subscriber]) -> None:
        for viewer in viewers:
            if not (left := self.viewers.pop(viewer)).done():
                left.set_result(self.world)

    def take_over(self, other: "Replay") -> None:
        for viewer in other.viewers:
            viewer.wants_key_frame = True
        self.viewers, other.viewers = self.viewers | other.viewers, {}

    def begin_chunk(self) -> bool:
        """Gives whether the chunk should start with a key frame."""
        clock = self.world.start.clock
        self.entry_frame = clock.first_frame(clock.chunk_of(self.entry_frame) + 1)
        return sum(viewer.take_key_frame_request() for viewer in self.viewers) > 0

    def show(self, chunk: Chunk, frames: Frames) -> None:
        for viewer in self.viewers:
            viewer.show(chunk, frames.packets)

    async def wait_for_room(self) -> None:
        """Let go of those who do not make room in time. They come back to a replay of their own once they have."""
        for seconds, until in ((STALLED_SECONDS, asyncio.FIRST_COMPLETED), (STRAGGLER_SECONDS, asyncio.ALL_COMPLETED)):
            if all(viewer.has_room for viewer in self.viewers):
                return
            waits = [asyncio.create_task(viewer.room()) for viewer in self.viewers]
            try:
                await asyncio.wait(waits, timeout=seconds, return_when=until)
            finally:
                await cancel(*waits)
        self.let_go([viewer for viewer in self.viewers if not viewer.has_room])


class Replays:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._context = router.context
        self._groups: dict[Hashable, list[Replay]] = {}  # those that may merge

    async def host(self, world: World, viewer: Subscriber, playing: bool) -> World:
        """Give the viewer frames until it can join live video, or stops reading. Gives the world as it is then."""
        key = viewer if playing else (world.id, world.timeline)  # a player waits for nobody
        group = self._groups.setdefault(key, [])
        if not (replay := next((each for each in group if each.entry_frame == viewer.next_frame), None)):
            group.append(replay := Replay(world, viewer.next_frame))
            replay.task = asyncio.create_task(self._run(replay, group, playing))
        viewer.wants_key_frame = True
        replay.viewers[viewer] = left = asyncio.get_running_loop().create_future()
        try:
            return await left
        finally:
            for each in group:
                each.viewers.pop(viewer, None)
            unwatched = [each for each in group if not each.viewers]
            group[:] = [each for each in group if each.viewers]
            if not group and self._groups.get(key) is group:
                del self._groups[key]
            for each in unwatched:
                each.stop()

    async def _run(self, replay: Replay, group: list[Replay], playing: bool) -> None:
        world, budgets = replay.world, self._context.budgets
        behind = (world.start.clock.first_frame(world.chunks) - replay.entry_frame) / world.start.clock.fps
        owner = (world.tenant,) if playing else (world.tenant, world.id)
        if playing or behind <= CATCH_UP_SECONDS:
            place = budgets.catch_ups.hold(owner)
        else:
            place = budgets.replays.hold(owner, patience=PATIENCE_SECONDS)
        try:
            await asyncio.sleep(0 if playing else GATHER_SECONDS)
            async with place:
                replay.has_decoder = True
                await self._play(replay, group)
        except Exception as error:
            refusal = explain(error)
            for viewer in replay.viewers:
                viewer.end(refusal)
        finally:
            if replay in group:
                group.remove(replay)
            replay.let_go(list(replay.viewers))

    async def _play(self, replay: Replay, group: list[Replay]) -> None:
        with self._context.playback(replay.world) as playback:
            while not (self._router.stopping or self._router.is_live(replay.world, replay.entry_frame)):
                if replay.entry_frame < replay.world.start.clock.first_frame(replay.world.chunks):
                    await replay.wait_for_room()
                    _merge(replay, group)
                    if not replay.viewers:
                        return
                    await playback.play_chunk(replay.entry_frame, replay.show, replay.begin_chunk())
                else:
                    await asyncio.sleep(POLL_SECONDS)
                replay.world = await self._context.refresh(replay.world)


def _merge(replay: Replay, group: list[Replay]) -> None:
    """Between two chunks, join another replay that has come to the same frame."""
    for other in [other for other in group if other is not replay and other.entry_frame == replay.entry_frame]:
        if other.has_decoder:
            return other.take_over(replay)
        replay.take_over(other)
        group.remove(other)
        other.stop()
    return None
