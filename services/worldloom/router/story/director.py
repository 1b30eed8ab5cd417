"""Gets each approach its character's reaction, beside the video. Approaches are stored, so a restore goes on here."""

import asyncio
import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from worldloom import v1
from worldloom.contract.tasks import AbilityName, Direct, Direction, Prepare, Prepared, Speak, Spoken
from worldloom.journal.errors import JournalError
from worldloom.journal.records import Records
from worldloom.journal.types import World
from worldloom.router.errors import explain, setback_reason
from worldloom.router.moderation.moderation import Moderation, Sender
from worldloom.router.story.changes import Change, ChangeMaker, Standing
from worldloom.router.story.tasks import TaskClient
from worldloom.router.waiting import Tasks, wait_for_event
from worldloom.world.description import Subject, Trigger
from worldloom.world.errors import WorldloomError
from worldloom.world.recall import shortlist
from worldloom.world.story import Approach, Author, Event, Line, StoryFact, Turn

log = logging.getLogger(__name__)

SLOW_SECONDS = 6.0
RECENT_FACTS = 6
LETTERS_A_SECOND, LEAST_LINE_SECONDS = 15, 1.5  # of a subtitle without a voice


class DirectedStory(Protocol):
    """What a director needs of a world, whether it is being played or is parked."""

    world: World
    tasks: TaskClient
    moderation: Moderation

    @property
    def standing(self) -> Standing: ...

    async def tell(self, make: ChangeMaker, author: Author) -> object: ...

    def notify(self, notice: v1.Notice) -> None: ...


class _Answered(Exception):
    """Another router's director has been quicker."""


class Director:
    """Answers one world's approaches. It keeps the facts that it has read from the journal so far."""

    def __init__(self, story: DirectedStory, records: Records) -> None:
        self._story, self._tasks, self._start, self._records = story, story.tasks, story.world.start, records
        self._facts: list[StoryFact] = []
        self._facts_end = 0  # the first chunk whose facts have not been read

    async def run(self, changed: asyncio.Event, background: Tasks) -> None:
        """Answer each approach as it comes, until cancelled."""
        prepared = False
        while True:
            if not prepared and (prepared := any(each.persona for each in self._story.standing.description.subjects)):
                background.spawn(self._load_models())
            try:
                if not await self.answer_next():
                    await wait_for_event(changed, None)
            except JournalError as error:  # If it lasts, the world's own commits end the lease.
                log.warning("a reaction is put off: %s", error)
                await asyncio.sleep(1)

    async def answer_next(self) -> bool:
        """Answer the oldest approach that waits. False if there is none."""
        if waiting := self._story.standing.upcoming.approaches:
            with suppress(_Answered):
                await self._answer(waiting[0])
        return bool(waiting)

    async def _load_models(self) -> None:
        names: list[AbilityName] = ["recall", "voice"] if self._start.sound else []
        if any(each.triggers for each in self._story.standing.description.subjects):
            names.append("judge")
        for name in ("director", *names):
            with suppress(WorldloomError):  # The first approach reports it.
                await self._tasks.run(Prepare(name), Prepared)

    async def _store(self, turn: Turn, name: str, fired: Sequence[Trigger] = ()) -> dict[str, str]:
        """Store an answer and its consequences as one change, and return the attributes that it has changed."""
        changed: dict[str, str] = {}

        def make(standing: Standing) -> Change:
            nonlocal changed
            if all(approach.number != turn.answered for approach in standing.upcoming.approaches):
                raise _Answered
            subject = standing.description.find(name)  # It may have been edited while the director was thinking.
            changed = subject.changes(fired) if subject else {}
            description = standing.description.with_attributes(name, changed) if changed else None
            return Change([dataclasses.replace(turn, attributes=tuple(changed.items()))], description)

        await self._story.tell(make, "model")
        return changed

    async def _answer(self, approach: Approach) -> None:
        slow = asyncio.get_running_loop().call_later(
            SLOW_SECONDS, self._setback, approach, "DIRECTOR_SLOW", f"{approach.subject} is taking a while to answer"
        )
        try:
            task = await self._brief(approach)
            subject = task.description.character(approach.subject)
            direction = await self._tasks.run(task, Direction, approach.sequence)
            await self._story.moderation.check(Sender.of(self._story.world, "model"), "answer", direction.reaction)
        except JournalError:
            raise
        except WorldloomError as error:
            await self._store(Turn(answered=approach.number, facts=(approach.fact,)), approach.subject)
            self._setback(approach, setback_reason(refusal := explain(error), "DIRECTOR_FAILED"), str(refusal))
            return
        finally:
            slow.cancel()
        reaction, name = direction.reaction, subject.name
        if direction.unread_tokens:
            message = (
                f"the director had no room for {direction.unread_tokens:,} tokens in the middle of what it was told: "
                f"shorten {name}'s description, the laws or the player's words"
            )
            self._setback(approach, "BRIEFING_SHORTENED", message)
        said = [f'{name} says: "{reaction.line}"'] if reaction.line else []
        turn = Turn(
            answered=approach.number,
            event=Event(reaction.event, name) if reaction.event else None,
            line=await self._voiced(approach, subject, reaction.line) if reaction.line else None,
            facts=(approach.fact, *(StoryFact(text, name, "character") for text in (*said, *reaction.facts))),
        )
        changed = await self._store(turn, name, [subject.triggers[number - 1] for number in reaction.triggers])
        answer = v1.Reaction(subject=name, line=reaction.line, event=reaction.event, facts=reaction.facts)
        answer.recalled.extend(fact.text for fact in direction.recalled)
        answer.attributes.update(changed)
        self._story.notify(v1.Notice(sequence=approach.sequence, reaction=answer))

    async def _brief(self, approach: Approach) -> Direct:
        settings, standing = self._start.settings, self._story.standing
        story, chunks = standing.upcoming, standing.last.index + 1 if standing.last else 0
        if story.fact_count > len(self._facts) + len(story.new_facts):
            unread = await self._records.facts(self._story.world.id, range(self._facts_end, chunks))
            self._facts += [fact for _, fact in unread]
        self._facts_end = chunks
        known = [fact for fact in (*self._facts, *story.new_facts) if fact.is_known_to(approach.subject)]
        recent = known[-RECENT_FACTS:]
        candidates = await asyncio.to_thread(_in_order, known, approach.text)
        events = tuple(event.sentence for event in story.active(settings.span(chunks)[1]))
        seed = hashlib.sha256(f"{settings.seed}/{approach.number}".encode()).digest()[:4]
        return Direct(standing.description, approach, events, tuple(recent), candidates, int.from_bytes(seed) // 2)

    async def _voiced(self, approach: Approach, subject: Subject, text: str) -> Line:
        if self._start.sound:
            try:
                spoken = await self._tasks.run(Speak(text, subject.voice), Spoken, approach.sequence)
            except WorldloomError as error:
                self._setback(approach, "VOICE_FAILED", str(explain(error)))
            else:
                return Line(subject.name, text, max(spoken.seconds, LEAST_LINE_SECONDS), spoken.voice)
        return Line(subject.name, text, max(len(text) / LETTERS_A_SECOND, LEAST_LINE_SECONDS))

    def _setback(self, approach: Approach, reason: str, message: str) -> None:
        self._story.notify(v1.Notice(sequence=approach.sequence, setback=v1.Setback(reason=reason, message=message)))


def _in_order(known: Sequence[StoryFact], query: str) -> tuple[StoryFact, ...]:
    """Shortlist the facts, oldest first. One that was repeated stands where it last came."""
    latest = {fact: index for index, fact in enumerate(known)}
    return tuple(sorted(shortlist(known, query), key=latest.__getitem__))
