"""The viewers that share one decoder's packets."""

import asyncio

from worldloom import v1
from worldloom.contract.messages import Frames
from worldloom.journal.types import Chunk, World
from worldloom.router.stream.subscriber import Subscriber


class Broadcast:
    def __init__(self, world: World, state: v1.StateChange) -> None:
        self.viewers: list[Subscriber] = []
        self.timeline = world.timeline
        self.state = state
        self._clock = world.start.clock
        self.next_frame = self._clock.first_frame(world.chunks)  # the first that has not been shown
        self.entry_frame = self.next_frame  # the first that can still be made a key frame, for one who joins now
        self._closed = asyncio.Event()

    def admits(self, frame: int) -> bool:
        """Whether a viewer can be given a key frame here."""
        return frame >= self.entry_frame and frame == self._clock.first_frame(self._clock.chunk_of(frame))

    async def host(self, viewer: Subscriber) -> None:
        """Give the viewer every frame from `entry_frame` on, until the source of them stops."""
        viewer.set_state(self.state)
        viewer.wants_key_frame = viewer.live = True
        self.viewers.append(viewer)
        viewer.on_change()
        try:
            await self._closed.wait()
        finally:
            viewer.live = False
            self.viewers.remove(viewer)

    def begin(self, chunk: int) -> bool:
        """The chunk is about to be decoded. Gives whether it should start with a key frame."""
        self.entry_frame = self._clock.first_frame(chunk + 1)
        # One who joined while this chunk was first tried starts at the next, and keeps its request until then.
        watching = [viewer for viewer in self.viewers if viewer.next_frame < self.entry_frame]
        return sum(viewer.take_key_frame_request() for viewer in watching) > 0

    def show(self, chunk: Chunk, frames: Frames) -> None:
        for viewer in self.viewers:
            viewer.show(chunk, frames.packets)
        self.next_frame = frames.packets[-1].frame + 1

    def report(self, report: v1.ChunkReport) -> None:
        for viewer in self.viewers:
            viewer.report(report)

    def set_state(self, state: v1.StateChange) -> None:
        self.state = state
        for viewer in self.viewers:
            viewer.set_state(state)

    def close(self) -> None:
        self._closed.set()
