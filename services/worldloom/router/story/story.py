"""The one way in which a world's story changes: a change is checked, prepared, and stored."""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from worldloom.contract.errors import StageError
from worldloom.journal.errors import JournalError
from worldloom.journal.types import Inputs
from worldloom.router.errors import Reason, RpcError
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.session.planner import next_story
from worldloom.router.session.session import LiveSession
from worldloom.router.story.tasks import TaskClient
from worldloom.router.waiting import Tasks, wait_for_event
from worldloom.world.description import WorldDescription
from worldloom.world.errors import InputError
from worldloom.world.story import MAX_APPROACHES, MAX_EVENTS, MAX_TURNS, Story, Turn

REQUESTS_KEPT = 64
PREPARE_SECONDS = 10.0


@dataclass(frozen=True)
class Change:
    """New turns, a new description, or both."""

    turns: Sequence[Turn] = ()
    description: WorldDescription | None = None


class LiveStory:
    """Owns a live session's story tasks. It reads committed chunks, and proposes changes to the session's inputs."""

    def __init__(self, session: LiveSession, fleet: Fleet) -> None:
        self.world, self.status, self.pipeline = session.world, session.status, session.pipeline
        self.tasks = TaskClient(session.world, fleet, session.encoder.timeout, session.status)
        self.background = Tasks()  # These outlive the stream that asked for them, but not the lease.
        self.changed = asyncio.Event()
        self._session, self._inputs, self._settings = session, session.inputs, session.world.start.settings
        self._telling = asyncio.Lock()

    @property
    def description(self) -> WorldDescription:
        return self._inputs.saved.description

    @property
    def upcoming(self) -> Story:
        return next_story(self.pipeline.last, self._inputs.saved, self._settings)

    def has_taken(self, request_id: str) -> bool:
        return request_id in self._inputs.saved.requests

    async def tell(self, make: Callable[[WorldDescription], Change], sequence: int = 0, request_id: str = "") -> bool:
        """Store the change that `make` derives from the description in force. Gives False for a repeated request."""
        async with self._telling:
            if self.has_taken(request_id):
                return False
            inputs = self._with(make(self.description), request_id)
            if self._session.placement.has_slots and not self._session.stepped:  # No chunk should wait for the encoder.
                with suppress(StageError, TimeoutError):
                    async with asyncio.timeout(PREPARE_SECONDS):
                        await self._session.planner.plan(self.pipeline.last, inputs)
            fields = {"description": inputs.description, "turns": inputs.turns, "requests": inputs.requests}
            await self._inputs.amend(sequence, **fields)
        self._session.prefetch()
        self.changed.set()
        return True

    async def drop_taken_turns(self) -> None:
        """After each chunk, stop storing the turns that it took, which can hold an image or a voice."""
        while True:
            await wait_for_event(self._session.committed, None)
            turns, last = self._inputs.saved.turns, self.pipeline.last
            if turns and last and turns[0].number <= last.story.turns and not self._telling.locked():
                with suppress(JournalError):  # The next chunk meets it too.
                    await self.tell(lambda _: Change())

    def _with(self, change: Change, request_id: str) -> Inputs:
        before, last = self._session.inputs_in_force, self.pipeline.last
        told = last.story if last else Story()
        waiting = told.untaken(before.turns)
        numbered = enumerate(change.turns, 1 + (waiting[-1].number if waiting else told.turns))
        inputs = dataclasses.replace(
            before,
            description=before.description if change.description is None else change.description,
            turns=(*waiting, *(dataclasses.replace(turn, number=number) for number, turn in numbered)),
            requests=(*before.requests, *filter(None, [request_id]))[-REQUESTS_KEPT:],
        )
        if not (inputs.prompt.text or inputs.prompt.scene.strip() or inputs.description.environment.strip()):
            raise InputError("the description needs an environment, because the session's prompt has no scene")
        if any(turn.cut for turn in change.turns):  # Only the last image would be seen, and they are large.
            earlier = (dataclasses.replace(turn, cut=b"") for turn in waiting)
            inputs = dataclasses.replace(inputs, turns=(*earlier, *inputs.turns[len(waiting) :]))
        if change.turns and not any(turn.answered for turn in change.turns):  # An answer is never turned away.
            _check_room(inputs, next_story(last, inputs, self._settings), change.turns)
        return inputs


def _check_room(inputs: Inputs, story: Story, new: Sequence[Turn]) -> None:
    # Each approach will need a turn, and perhaps an event, for its answer.
    owed = len(story.approaches)
    if len(inputs.turns) + owed > MAX_TURNS:
        raise RpcError(Reason.STORY_FULL, f"{MAX_TURNS} story inputs are waiting; let the world play a chunk")
    if owed > MAX_APPROACHES:
        raise RpcError(Reason.STORY_FULL, f"{MAX_APPROACHES} lines or deeds await their reactions; wait for one")
    if len(story.events) + owed > MAX_EVENTS and any(turn.event or turn.approach for turn in new):
        raise RpcError(Reason.STORY_FULL, f"{MAX_EVENTS} events are active or still to come; end one")
