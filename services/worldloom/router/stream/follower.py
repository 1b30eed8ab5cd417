"""Live video for spectators of a world that this router is not playing, decoded once for all of them."""

import asyncio
from contextlib import suppress

from worldloom import v1
from worldloom.journal.errors import Unavailable
from worldloom.journal.types import World
from worldloom.router import to_proto
from worldloom.router.context import Context
from worldloom.router.stream.broadcast import Broadcast

PLAYING_POLL_SECONDS = 0.1
RESTING_POLL_SECONDS = 0.5


class Follower:
    def __init__(self, context: Context, world: World) -> None:
        self._context = context
        self._world = world
        self.audience = Broadcast(world, self._state())

    async def run(self) -> None:
        """Until nobody watches."""
        audience, clock = self.audience, self._world.start.clock
        with self._context.playback(self._world) as playback:
            while audience.viewers:
                if (chunk := clock.chunk_of(audience.next_frame)) < self._world.chunks:
                    await playback.play_chunk(audience.next_frame, audience.show, audience.begin(chunk))
                    continue
                audience.set_state(state := self._state())
                if state.state == v1.SESSION_STATE_FINISHED:
                    for viewer in audience.viewers:
                        viewer.end()
                    return
                if state.state == v1.SESSION_STATE_PARKED:
                    playback.rest()
                playing = state.state == v1.SESSION_STATE_PLAYING
                await asyncio.sleep(PLAYING_POLL_SECONDS if playing else RESTING_POLL_SECONDS)
                with suppress(Unavailable):
                    self._world = await self._context.journal.worlds.refresh(self._world)

    def _state(self) -> v1.StateChange:
        return to_proto.stored_state(self._world, self._context.finished(self._world))
