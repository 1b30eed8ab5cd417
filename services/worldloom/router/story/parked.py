"""Characters answer the backend's lines in a world that no router is playing. That takes no lease and no slot."""

import asyncio
import logging

from worldloom import v1
from worldloom.journal.errors import JournalError, NotFound, Rewound
from worldloom.journal.journal import Journal
from worldloom.journal.types import Chunk, World
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.remote import AdaptiveTimeout
from worldloom.router.moderation.moderation import Moderation
from worldloom.router.session.inputs import Amended
from worldloom.router.story.changes import ChangeMaker, Standing
from worldloom.router.story.director import Director
from worldloom.router.story.tasks import TaskClient
from worldloom.router.waiting import Tasks
from worldloom.world.story import Author

log = logging.getLogger(__name__)

HELD_POLL_SECONDS = 1.0


class ParkedStory:
    """A world as it was read, for one answer. The answer is stored as a backend's change is."""

    def __init__(
        self, world: World, last: Chunk | None, journal: Journal, fleet: Fleet, moderation: Moderation
    ) -> None:
        self.world, self.moderation, self._edits = world, moderation, journal.edits
        self.tasks = TaskClient(world, fleet, AdaptiveTimeout(fleet, world.start))
        self.standing = Standing(world.start, world.inputs, last)

    async def tell(self, make: ChangeMaker, author: Author) -> None:
        def amended(latest: World, last: Chunk | None) -> Amended:
            latest.check_timeline(self.world.timeline)
            return Standing(latest.start, latest.inputs, last).after(make, author)

        await self._edits.amend(self.world.id, amended)

    def notify(self, notice: v1.Notice) -> None:
        """There is no player to tell."""


class ParkedDirectors:
    """Owns a task for each world in which the backend awaits an answer. After a crash, it comes at the next play."""

    def __init__(self, journal: Journal, fleet: Fleet, moderation: Moderation) -> None:
        self._journal, self._fleet, self._moderation = journal, fleet, moderation
        self._due: dict[str, bool] = {}  # for each world that has a task, whether it should look again
        self._tasks = Tasks()

    def wake(self, world: str) -> None:
        if world not in self._due:
            self._tasks.spawn(self._run(world))
        self._due[world] = True

    async def close(self) -> None:
        await self._tasks.close()

    async def _run(self, world: str) -> None:
        try:
            while self._due[world]:
                self._due[world] = False
                if await self._answer_next(world):
                    self._due[world] = True
        except NotFound:
            pass
        except JournalError as error:
            log.warning("a reaction in session %s is put off: %s", world, error)
        finally:
            del self._due[world]

    async def _answer_next(self, name: str) -> bool:
        """False once none of the backend's approaches waits. A player's own wait for its return, so that it hears."""
        world = await self._journal.worlds.get(name)
        last = await self._journal.records.last_of(name, world.chunks)
        story = ParkedStory(world, last, self._journal, self._fleet, self._moderation)
        if all(approach.sequence for approach in story.standing.upcoming.approaches):
            return False
        if world.holder:  # Its own director answers, unless its player leaves or its router dies first.
            await asyncio.sleep(HELD_POLL_SECONDS)
            return True
        try:
            return await Director(story, self._journal.records).answer_next()
        except Rewound:
            return False
