"""Gets each approach its character's reaction, beside the video. Approaches are stored, so a restore goes on here."""

import asyncio
import hashlib
import logging
from contextlib import suppress

from worldloom import v1
from worldloom.contract.tasks import AbilityName, Direct, Direction, Prepare, Prepared, Speak, Spoken
from worldloom.journal.errors import JournalError
from worldloom.journal.records import Records
from worldloom.router.errors import explain, setback_reason
from worldloom.router.moderation.moderation import Sender
from worldloom.router.story.changes import Change
from worldloom.router.story.story import LiveStory
from worldloom.router.waiting import wait_for_event
from worldloom.world.description import Subject
from worldloom.world.errors import WorldloomError
from worldloom.world.recall import shortlist
from worldloom.world.story import Approach, Event, Line, StoryFact, Turn

log = logging.getLogger(__name__)

SLOW_SECONDS = 6.0
RECENT_FACTS = 6
LETTERS_A_SECOND, LEAST_LINE_SECONDS = 15, 1.5  # of a subtitle without a voice


class Director:
    """Answers one world's approaches in order. It keeps the facts that it has read from the journal so far."""

    def __init__(self, story: LiveStory, records: Records) -> None:
        self._story, self._tasks, self._start, self._records = story, story.tasks, story.world.start, records
        self._facts: list[StoryFact] = []
        self._facts_end = 0  # the first chunk whose facts have not been read
        self._prepared = False

    async def run(self) -> None:
        """Answer each approach as it comes, until cancelled."""
        while True:
            self._prepare()
            if not (waiting := self._story.upcoming.approaches):
                await wait_for_event(self._story.changed, None)
                continue
            try:
                await self._answer(waiting[0])
            except JournalError as error:  # If it lasts, the world's own commits end the lease.
                log.warning("a reaction is put off: %s", error)
                await asyncio.sleep(1)

    def _prepare(self) -> None:
        async def load(*names: AbilityName) -> None:
            for name in names:
                with suppress(WorldloomError):  # The first approach reports it.
                    await self._tasks.run(Prepare(name), Prepared)

        if not self._prepared and any(subject.persona for subject in self._story.description.subjects):
            self._prepared = True
            self._story.background.spawn(load("director", "recall", "voice") if self._start.sound else load("director"))

    async def _answer(self, approach: Approach) -> None:
        slow = asyncio.get_running_loop().call_later(
            SLOW_SECONDS, self._setback, approach, "DIRECTOR_SLOW", f"{approach.subject} is taking a while to answer"
        )
        try:
            subject = self._story.description.character(approach.subject)
            direction = await self._tasks.run(await self._brief(approach), Direction, approach.sequence)
            await self._story.moderation.check(Sender.of(self._story.world, "model"), "answer", direction.reaction)
        except JournalError:
            raise
        except WorldloomError as error:
            await self._story.tell(lambda _: Change([Turn(answered=approach.number, facts=(approach.fact,))]), "model")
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
        await self._story.tell(lambda _: Change([turn]), "model")
        answer = v1.Reaction(subject=name, recalled=[fact.text for fact in direction.recalled], **vars(reaction))
        self._story.status.notify(v1.Notice(sequence=approach.sequence, reaction=answer))

    async def _brief(self, approach: Approach) -> Direct:
        settings, story, chunks = self._start.settings, self._story.upcoming, self._story.pipeline.chunks
        if story.fact_count > len(self._facts) + len(story.new_facts):
            unread = await self._records.facts(self._story.world.id, range(self._facts_end, chunks))
            self._facts += [fact for _, fact in unread]
        self._facts_end = chunks
        known = [fact for fact in (*self._facts, *story.new_facts) if fact.is_known_to(approach.subject)]
        recent = known[-RECENT_FACTS:]
        candidates = await asyncio.to_thread(shortlist, known, approach.text)
        events = tuple(event.sentence for event in story.active(settings.span(chunks)[1]))
        seed = hashlib.sha256(f"{settings.seed}/{approach.number}".encode()).digest()[:4]
        return Direct(self._story.description, approach, events, tuple(recent), candidates, int.from_bytes(seed) // 2)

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
        self._story.status.warn(approach.sequence, reason, message)
