"""A player's story inputs, from the message to the stored change. Each runs as a task beside the video."""

import asyncio
import dataclasses
import textwrap
from collections import deque
from collections.abc import Awaitable, Callable

from worldloom import v1
from worldloom.contract.tasks import Caption, DescribeImage, TranscribeFile, Transcript
from worldloom.inputs.shots import check_reference_names, pack_shot
from worldloom.inputs.stills import shrunk
from worldloom.journal.errors import JournalError
from worldloom.media.audio_files import MAX_BYTES as MAX_AUDIO_BYTES
from worldloom.router import limits
from worldloom.router.budgets import Budgets
from worldloom.router.errors import Reason, RpcError, explain
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.story.story import Change, LiveStory
from worldloom.v1.descriptions import description_from
from worldloom.world.description import MAX_NAME, MAX_TEXT, WorldDescription, read_description
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.story import MAX_SECONDS, MAX_WORDS_LENGTH, PASSING_SECONDS, Approach, Event, Turn, words

MAX_QUICK, MAX_SLOW = 64, 4  # inputs in progress. A slow one holds a file
LOOK_SIDE = 512  # pixels that the vision model is given


class StoryInputs:
    """Owns the story inputs that are in progress. Each ends in an acknowledgement or a refusal."""

    def __init__(self, story: LiveStory, budgets: Budgets) -> None:
        self.story, self.tasks, self.status = story, story.tasks, story.status
        self._start, self._tenant, self._budgets = story.world.start, story.world.tenant, budgets
        self._running: dict[bool, deque[asyncio.Task[None]]] = {False: deque(), True: deque()}  # by slowness

    def take(self, player: AttachedPlayer, sequence: int, message: v1.StoryInput) -> asyncio.Task[None] | None:
        slow = message.WhichOneof("kind") in ("reference", "recording")
        return self.answer(player, sequence, lambda: self._apply(player, sequence, message), slow)

    def answer(
        self, player: AttachedPlayer, sequence: int, work: Callable[[], Awaitable[None]], slow: bool
    ) -> asyncio.Task[None] | None:
        """Do the work, and then acknowledge the input or refuse it."""

        async def run() -> None:
            try:
                await work()
            except JournalError as error:
                player.subscriber.end(error)
            except Exception as error:
                player.refuse(sequence, explain(error))
            else:
                player.acknowledge(sequence)

        running = self._running[slow]
        if len(running) >= (MAX_SLOW if slow else MAX_QUICK):
            busy = RpcError(Reason.STORY_FULL, f"{len(running)} such inputs are in progress; wait for an answer")
            player.refuse(sequence, busy)
            return None
        running.append(task := self.story.background.spawn(run()))
        task.add_done_callback(running.remove)
        return task

    def check_listener(self, subject: str) -> None:
        self.tasks.require("speech")
        if subject:
            self.story.description.character(subject)
            self.tasks.require("director")

    async def hear(self, transcript: Transcript, subject: str, sequence: int, request_id: str = "") -> None:
        """Store each utterance, in several pieces if it is too long for one, and report those without words."""
        utterances = [" ".join(text.split()) for text in transcript.texts]
        if missed := utterances.count(""):
            where = f"{missed} of {len(utterances)} stretches of sound" if any(utterances) else "the sound"
            message = "; ".join(filter(None, [f"no words were made out in {where}", transcript.hint]))
            self.status.warn(sequence, "NO_WORDS_HEARD", message)
        texts = [part for text in utterances for part in textwrap.wrap(text, MAX_WORDS_LENGTH, break_on_hyphens=False)]
        if not texts:
            return

        def change(description: WorldDescription) -> Change:
            if not subject:
                return Change([Turn(event=Event(text)) for text in texts])
            name = description.character(subject).name
            return Change([Turn(approach=Approach(name, text, sequence=sequence)) for text in texts])

        if await self.story.tell(change, sequence, request_id):
            for text in texts:
                self.status.notify(v1.Notice(sequence=sequence, heard=v1.Heard(text=text, subject=subject)))

    async def _apply(self, player: AttachedPlayer, sequence: int, message: v1.StoryInput) -> None:
        request_id = limits.request_id(message.request_id)
        if self.story.has_taken(request_id):
            return
        match message.WhichOneof("kind"):
            case "reference":
                await self._refer(message.reference, sequence, request_id)
            case "recording":
                recording = message.recording
                self.check_listener(recording.subject)
                limits.within("a recording's size in bytes", len(recording.file), 1, MAX_AUDIO_BYTES)
                transcript = await self.tasks.run(TranscribeFile(recording.file), Transcript, sequence)
                await self.hear(transcript, recording.subject, sequence, request_id)
            case "description" if not player.may_describe:
                raise RpcError(Reason.FORBIDDEN, "a session token cannot edit the description; use an API key")
            case _:
                await self.story.tell(lambda known: self._change(message, known, sequence), sequence, request_id)

    def _change(self, message: v1.StoryInput, known: WorldDescription, sequence: int) -> Change:
        match message.WhichOneof("kind"):
            case "description":
                edited = read_description(description_from(message.description))
                return Change(description=edited.keeping_references(known))
            case "event":
                return Change([Turn(event=_read_event(message.event, known))])
            case "end_event":
                if all(event.id != message.end_event for event in self.story.upcoming.events):
                    raise InputError(f"no event with the id {quoted(message.end_event)} is active or still to come")
                return Change([Turn(ended=message.end_event)])
            case "approach":
                approach = _read_approach(message.approach, known, sequence)
                self.tasks.require("director")
                shown = Event(approach.text, "The player") if approach.deed else None
                return Change([Turn(approach=approach, event=shown)])
        raise InputError("the story input has no kind that this server knows")

    async def _refer(self, reference: v1.Reference, sequence: int, request_id: str) -> None:
        subject, settings, text = reference.subject, self._start.settings, ""
        if reference.cut:
            if subject:
                raise InputError("a cut starts a shot of the whole scene, so it takes no subject")
            if reference.references:
                check_reference_names(reference.references, self.tasks.model().references)
            image = await self._shrunk(reference.image, settings.width, settings.height, self._start.fit)
            image = pack_shot(
                image, await self._budgets.convert_references(self._tenant, reference.references, settings)
            )
            await self.story.tell(
                lambda known: Change([Turn(cut=image)], dataclasses.replace(known, reference="")), sequence, request_id
            )
            return
        if reference.references:
            raise InputError("the model reads its references only when a shot starts, so send them with a cut")
        self.story.description.with_reference(subject, "")
        if reference.image:
            self.tasks.require("vision")
            image = await self._shrunk(reference.image, LOOK_SIDE, LOOK_SIDE, "within")
            text = (await self.tasks.run(DescribeImage(image, bool(subject)), Caption, sequence)).text[:MAX_TEXT]
        told = await self.story.tell(lambda old: Change((), old.with_reference(subject, text)), sequence, request_id)
        if told and text:
            self.status.notify(v1.Notice(sequence=sequence, seen=v1.Seen(text=text, subject=subject)))

    async def _shrunk(self, image: bytes, width: int, height: int, fit: str) -> bytes:
        return await self._budgets.convert_picture(self._tenant, image, lambda file: shrunk(file, width, height, fit))


def _read_event(message: v1.Event, description: WorldDescription) -> Event:
    if message.lasting and message.HasField("duration"):
        raise InputError("a lasting event has no duration; end it by its id")
    limits.within("the length of an event's id", len(message.id), 0, MAX_NAME)
    return Event(
        text=words("the event", message.text),
        subject=description.subject(message.subject).name if message.subject else "",
        start=limits.within("an event's start", limits.as_seconds(message.start), 0, MAX_SECONDS),
        duration=limits.seconds("duration", message.duration) if message.HasField("duration") else PASSING_SECONDS,
        lasting=message.lasting,
        id=message.id,
    )


def _read_approach(message: v1.Approach, description: WorldDescription, sequence: int) -> Approach:
    deed = message.HasField("deed")
    text = words("the deed", message.deed) if deed else words("the line", message.line)
    return Approach(description.character(message.subject).name, text, deed, sequence=sequence)
