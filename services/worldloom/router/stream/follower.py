"""Live video for spectators of a world that this router is not playing, decoded once for all of them."""

import asyncio
from contextlib import suppress

from worldloom import v1
from worldloom.journal.errors import Unavailable
from worldloom.journal.types import World
from worldloom.router import to_proto
from worldloom.router.errors import explain
from worldloom.router.fleet.admission import Admission
from worldloom.router.stream.broadcast import Broadcast
from worldloom.router.stream.playback import WorldReader

PLAYING_POLL_SECONDS = 0.1
RESTING_POLL_SECONDS = 0.5


class Follower:
    """Owns a broadcast that it fills from the journal, as another router commits the chunks."""

    def __init__(self, world: World, reader: WorldReader, admission: Admission) -> None:
        self.broadcast = Broadcast(world, world.final_frames)
        self._world, self._reader, self._admission = world, reader, admission

    @property
    def state(self) -> v1.StateChange:
        finished = self._admission.is_finished(self._world) and not self._world.revisable
        return to_proto.stored_state(self._world, finished)

    async def run(self) -> None:
        """Send each chunk to the spectators once it is final, until the last one leaves."""
        try:
            await self._follow(self.broadcast)
        except Exception as error:
            self.broadcast.end(explain(error))

    async def _follow(self, broadcast: Broadcast) -> None:
        with self._reader.playback(self._world) as playback:
            while broadcast.subscribers:
                if (frame := broadcast.next_frame) < self._world.final_frames:
                    await playback.play_chunk(frame, broadcast.show, broadcast.begin(frame))
                    continue
                broadcast.set_state(state := self.state)
                if state.state == v1.SESSION_STATE_FINISHED:
                    return broadcast.end()
                if state.state == v1.SESSION_STATE_PARKED:
                    playback.release()
                playing = state.state == v1.SESSION_STATE_PLAYING
                await asyncio.sleep(PLAYING_POLL_SECONDS if playing else RESTING_POLL_SECONDS)
                with suppress(Unavailable):
                    self._world = await self._reader.latest(self._world)
        return None
