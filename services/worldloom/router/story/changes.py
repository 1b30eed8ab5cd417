"""The one way in which a world's story changes, whoever asks and whichever router stores it. It does no I/O."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from worldloom.journal.types import Chunk, Inputs, Start
from worldloom.router.errors import Reason, RpcError
from worldloom.router.session.inputs import Amended, in_force
from worldloom.router.session.planner import next_story
from worldloom.world.description import WorldDescription
from worldloom.world.errors import InputError
from worldloom.world.prompt import WorldPrompt
from worldloom.world.runs import quoted
from worldloom.world.story import MAX_APPROACHES, MAX_EVENTS, MAX_TURNS, Author, StoredEntry, Story, Turn

REQUESTS_KEPT = 64


@dataclass(frozen=True)
class Change:
    """New turns, a new description or a new prompt."""

    turns: Sequence[Turn] = ()
    description: WorldDescription | None = None
    prompt: WorldPrompt | None = None
    entry: StoredEntry | None = None  # tells of what no turn does


@dataclass(frozen=True)
class Standing:
    """A world between two chunks, as a change finds it."""

    start: Start
    saved: Inputs
    last: Chunk | None

    @property
    def inputs(self) -> Inputs:
        return in_force(self.saved, self.last, self.start.mode == "stepped")

    @property
    def description(self) -> WorldDescription:
        return self.saved.description

    @property
    def upcoming(self) -> Story:
        return next_story(self.last, self.saved, self.start.settings)

    def after(self, make: "ChangeMaker", author: Author, request_id: str = "") -> Amended:
        """The inputs with the change, and without the turns that chunks have taken. Raises if it is not allowed."""
        change = make(self)
        before, told = self.inputs, self.last.story if self.last else Story()
        waiting = told.untaken(before.turns)
        turns = [
            *change.turns,
            *([Turn(prompt=change.prompt)] if change.prompt and self.start.mode == "stepped" else []),
        ]
        numbered = enumerate(turns, 1 + (waiting[-1].number if waiting else told.turns))
        turns = [dataclasses.replace(turn, number=number, author=author) for number, turn in numbered]
        if any(turn.cut for turn in turns):  # Only the last image would be seen, and they are large.
            waiting = tuple(dataclasses.replace(turn, cut=b"") for turn in waiting)
        inputs = dataclasses.replace(
            before,
            prompt=change.prompt or before.prompt,
            description=before.description if change.description is None else change.description,
            turns=(*waiting, *turns),
            requests=(*before.requests, *filter(None, [request_id]))[-REQUESTS_KEPT:],
        )
        if not (inputs.prompt.text or inputs.prompt.scene.strip() or inputs.description.environment.strip()):
            raise InputError("the description needs an environment, because the session's prompt has no scene")
        if turns and author != "model":  # An answer is never turned away.
            self._check_ownership(turns, author)
            _check_room(inputs, next_story(self.last, inputs, self.start.settings), turns, author == "backend")
        entries = [entry for turn in turns for entry in turn.entries]
        return inputs, [*entries, *filter(None, [change.entry])]

    def _check_ownership(self, new: Sequence[Turn], author: Author) -> None:
        named = {name for turn in new for name in (turn.ended, turn.event.id if turn.event else "")}
        for event in self.upcoming.events if author == "player" else ():
            if event.author == "backend" and event.id in named:
                raise RpcError(
                    Reason.FORBIDDEN, f"the event {quoted(event.id)} is the backend's, so only it can end it"
                )


ChangeMaker = Callable[[Standing], Change]


def _check_room(inputs: Inputs, story: Story, new: Sequence[Turn], backend: bool) -> None:
    """The backend's turns and events are counted apart from all others."""
    if len(story.approaches) > MAX_APPROACHES:
        raise RpcError(Reason.STORY_FULL, f"{MAX_APPROACHES} lines or deeds await their reactions; wait for one")
    owed = 0 if backend else len(story.approaches)  # Each will need a turn, and perhaps an event, for its answer.
    turns, events = (sum((each.author == "backend") is backend for each in of) for of in (inputs.turns, story.events))
    if turns + owed > MAX_TURNS:
        raise RpcError(Reason.STORY_FULL, f"{MAX_TURNS} story inputs are waiting; let the world play a chunk")
    if events + owed > MAX_EVENTS and any(turn.event or turn.approach for turn in new):
        raise RpcError(Reason.STORY_FULL, f"{MAX_EVENTS} events are active or still to come; end one")
    if backend and any(turn.approach for turn in new):  # Its answer will be among the others.
        _check_room(inputs, story, new, backend=False)
