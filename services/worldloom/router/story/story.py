"""The one way in which a world's story changes: a change is checked, got ready, and stored."""

import asyncio
import dataclasses
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from worldloom.contract.errors import StageError
from worldloom.journal.errors import JournalError
from worldloom.journal.types import Inputs
from worldloom.router.errors import Reason, RpcError
from worldloom.router.session.inputs import LiveInputs
from worldloom.router.session.pipeline import ChunkPipeline
from worldloom.router.session.planner import next_story
from worldloom.router.waiting import cancel
from worldloom.world.description import WorldDescription
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings
from worldloom.world.story import MAX_APPROACHES, MAX_EVENTS, MAX_TURNS, Story, Turn

REQUESTS_KEPT = 64
PREPARE_SECONDS = 10.0


@dataclass(frozen=True)
class Change:
    turns: Sequence[Turn] = ()
    description: WorldDescription | None = None


class StoryState:
    def __init__(
        self,
        inputs: LiveInputs,
        producer: ChunkPipeline,
        settings: Settings,
        in_force: Callable[[], Inputs],
        hurried: Callable[[], bool],
    ) -> None:
        """`hurried` says whether chunks are being made against the clock."""
        self.changed = asyncio.Event()
        self._inputs = inputs
        self._producer = producer
        self._settings = settings
        self._in_force = in_force
        self._hurried = hurried
        self._telling = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def description(self) -> WorldDescription:
        return self._inputs.saved.description

    @property
    def upcoming(self) -> Story:
        return next_story(self._producer.last, self._inputs.saved, self._settings)

    def has_taken(self, request_id: str) -> bool:
        return request_id in self._inputs.saved.requests

    async def tell(self, make: Callable[[WorldDescription], Change], sequence: int = 0, request_id: str = "") -> bool:
        """`make` is given the description in force. Returns once the change is durable: False for a repeat."""
        async with self._telling:
            if self.has_taken(request_id):
                return False
            inputs = self._with(make(self.description), request_id)
            if self._hurried():  # so that no chunk waits for the encoder
                with suppress(StageError, TimeoutError):
                    async with asyncio.timeout(PREPARE_SECONDS):
                        await self._producer.planner.plan(self._producer.last, inputs)
            fields = {"description": inputs.description, "turns": inputs.turns, "requests": inputs.requests}
            await self._inputs.amend(sequence, **fields)
        self.changed.set()
        return True

    def committed(self) -> None:
        """Get the next chunk ready, and drop the turns that this one took, which can hold an image or a voice."""
        inputs, last = self._in_force(), self._producer.last
        assert last
        if inputs.description or last.story.turns:
            self._producer.planner.prefetch(last, inputs)
        if inputs.turns and inputs.turns[0].number <= last.story.turns and not self._telling.locked():
            self.spawn(self._tidy())

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """It outlives the stream that asked for it, but not the lease."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        await cancel(*self._tasks)

    def _with(self, change: Change, request_id: str) -> Inputs:
        before, last = self._in_force(), self._producer.last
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

    async def _tidy(self) -> None:
        with suppress(JournalError):  # The next chunk meets it too.
            await self.tell(lambda _: Change())


def _check_room(inputs: Inputs, story: Story, new: Sequence[Turn]) -> None:
    # Each approach will need a turn, and perhaps an event, for its answer.
    owed = len(story.approaches)
    if len(inputs.turns) + owed > MAX_TURNS:
        raise RpcError(Reason.STORY_FULL, f"{MAX_TURNS} story inputs are waiting; let the world play a chunk")
    if owed > MAX_APPROACHES:
        raise RpcError(Reason.STORY_FULL, f"{MAX_APPROACHES} lines or deeds await their reactions; wait for one")
    if len(story.events) + owed > MAX_EVENTS and any(turn.event or turn.approach for turn in new):
        raise RpcError(Reason.STORY_FULL, f"{MAX_EVENTS} events are active or still to come; end one")
