"""A live session's story: a change to it is checked, prepared and stored here, or adopted from the backend."""

import asyncio
from contextlib import suppress

from worldloom import v1
from worldloom.contract.errors import StageError
from worldloom.journal.errors import JournalError
from worldloom.journal.types import Inputs, World
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.moderation.moderation import Moderation
from worldloom.router.session.inputs import Amended
from worldloom.router.session.session import LiveSession
from worldloom.router.story.changes import Change, ChangeMaker, Standing
from worldloom.router.story.tasks import TaskClient
from worldloom.router.waiting import Tasks, wait_for_event
from worldloom.world.description import WorldDescription
from worldloom.world.errors import WorldloomError
from worldloom.world.story import Author

PREPARE_SECONDS = 10.0


class LiveStory:
    """Owns a live session's story tasks. It reads committed chunks, and proposes changes to the session's inputs."""

    def __init__(self, session: LiveSession, fleet: Fleet, moderation: Moderation) -> None:
        self.world, self.status, self.pipeline = session.world, session.status, session.pipeline
        self.tasks = TaskClient(session.world, fleet, session.encoder.timeout, session.status)
        self.background = Tasks()  # These outlive the stream that asked for them, but not the lease.
        self.changed, self.moderation = session.inputs.story_changed, moderation
        self._session, self._inputs = session, session.inputs
        self._telling = asyncio.Lock()

    @property
    def description(self) -> WorldDescription:
        return self._inputs.saved.description

    @property
    def standing(self) -> Standing:
        return Standing(self.world.start, self._inputs.saved, self.pipeline.last)

    def notify(self, notice: v1.Notice) -> None:
        self.status.notify(notice)

    def has_taken(self, request_id: str) -> bool:
        return request_id in self._inputs.saved.requests

    async def tell(self, make: ChangeMaker, author: Author = "player", sequence: int = 0, request_id: str = "") -> bool:
        """Store the change that `make` derives from how things stand. Gives False for a repeated request."""

        def amended() -> Amended:
            return self.standing.after(make, author, request_id)

        async with self._telling:
            if self.has_taken(request_id):
                return False
            await self._prepare(amended()[0])
            await self._inputs.amend(sequence, amended)
        self._session.prefetch()
        return True

    async def adopt(self, world: World) -> None:
        """Put the backend's stored changes into force."""
        if world.inputs != self._inputs.saved:
            with suppress(WorldloomError):  # The next chunk meets it too, and nobody else would adopt these inputs.
                await self._prepare(world.inputs)
        await self._inputs.adopt(world)
        self._session.prefetch()

    async def drop_taken_turns(self) -> None:
        """After each chunk, stop storing the turns that it took, which can hold an image or a voice."""
        while True:
            await wait_for_event(self._session.committed, None)
            turns, last = self._inputs.saved.turns, self.pipeline.last
            if turns and last and turns[0].number <= last.story.turns and not self._telling.locked():
                with suppress(JournalError):  # The next chunk meets it too.
                    await self.tell(lambda _: Change())

    async def _prepare(self, inputs: Inputs) -> None:
        """Encode what these inputs need before they come into force, so that no chunk waits for the encoder."""
        if self._session.placement.has_slots and not self._session.stepped:
            with suppress(StageError, TimeoutError):
                async with asyncio.timeout(PREPARE_SECONDS):
                    await self._session.planner.plan(self.pipeline.last, inputs)
