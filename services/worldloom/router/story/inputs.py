"""A player's story inputs, from the message to the stored change. Each runs as a task beside the video."""

import asyncio
import dataclasses
import textwrap
from collections import deque
from collections.abc import Awaitable, Callable

from worldloom import v1
from worldloom.contract.tasks import Caption, DescribeImage, TranscribeFile, Transcript
from worldloom.inputs.stills import shrunk
from worldloom.journal.errors import JournalError
from worldloom.journal.types import Start
from worldloom.media.audio_files import MAX_BYTES as MAX_AUDIO_BYTES
from worldloom.router import story_wire
from worldloom.router.api import from_proto
from worldloom.router.errors import Reason, RpcError, explain
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.story.story import Change, StoryState
from worldloom.router.story.tasks import TaskClient
from worldloom.v1.descriptions import description_from
from worldloom.world.description import MAX_TEXT, WorldDescription, read_description
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.story import MAX_WORDS_LENGTH, Approach, Event, Turn

MAX_QUICK, MAX_SLOW = 64, 4  # inputs in progress. A slow one holds a file
LOOK_SIDE = 512  # pixels that the vision model is given


class StoryInputs:
    def __init__(
        self,
        teller: StoryState,
        errands: TaskClient,
        start: Start,
        notify: Callable[[v1.Notice], None],
        convert_picture: Callable[[bytes, Callable[[bytes], bytes]], Awaitable[bytes]],
    ) -> None:
        self.teller = teller
        self.errands = errands
        self.notify = notify
        self._start = start
        self._convert_picture = convert_picture  # see Budgets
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
                player.viewer.end(error)
            except Exception as error:
                player.refuse(sequence, explain(error))
            else:
                player.acknowledge(sequence)

        running = self._running[slow]
        if len(running) >= (MAX_SLOW if slow else MAX_QUICK):
            busy = RpcError(Reason.STORY_FULL, f"{len(running)} such inputs are in progress; wait for an answer")
            player.refuse(sequence, busy)
            return None
        running.append(task := self.teller.spawn(run()))
        task.add_done_callback(running.remove)
        return task

    def check_listener(self, subject: str) -> None:
        self.errands.require("speech")
        if subject:
            self.teller.description.character(subject)
            self.errands.require("director")

    async def hear(self, transcript: Transcript, subject: str, sequence: int, request_id: str = "") -> None:
        """Store each utterance, in several pieces if it is too long for one, and report those without words."""
        utterances = [" ".join(text.split()) for text in transcript.texts]
        if missed := utterances.count(""):
            where = f"{missed} of {len(utterances)} stretches of sound" if any(utterances) else "the sound"
            message = "; ".join(filter(None, [f"no words were made out in {where}", transcript.hint]))
            self.notify(v1.Notice(sequence=sequence, setback=v1.Setback(reason="NO_WORDS_HEARD", message=message)))
        texts = [
            piece for text in utterances for piece in textwrap.wrap(text, MAX_WORDS_LENGTH, break_on_hyphens=False)
        ]
        if not texts:
            return

        def change(description: WorldDescription) -> Change:
            if not subject:
                return Change([Turn(event=Event(text)) for text in texts])
            name = description.character(subject).name
            return Change([Turn(approach=Approach(name, text, sequence=sequence)) for text in texts])

        if await self.teller.tell(change, sequence, request_id):
            for text in texts:
                self.notify(v1.Notice(sequence=sequence, heard=v1.Heard(text=text, subject=subject)))

    async def _apply(self, player: AttachedPlayer, sequence: int, message: v1.StoryInput) -> None:
        request_id = from_proto.request_id(message.request_id)
        if self.teller.has_taken(request_id):
            return
        match message.WhichOneof("kind"):
            case "reference":
                await self._refer(message.reference, sequence, request_id)
            case "recording":
                recording = message.recording
                self.check_listener(recording.subject)
                from_proto.within("a recording's size in bytes", len(recording.file), 1, MAX_AUDIO_BYTES)
                transcript = await self.errands.run(TranscribeFile(recording.file), Transcript, sequence)
                await self.hear(transcript, recording.subject, sequence, request_id)
            case "description" if not player.may_describe:
                raise RpcError(Reason.FORBIDDEN, "a session token cannot edit the description; use an API key")
            case _:
                await self.teller.tell(lambda known: self._change(message, known, sequence), sequence, request_id)

    def _change(self, message: v1.StoryInput, known: WorldDescription, sequence: int) -> Change:
        match message.WhichOneof("kind"):
            case "description":
                edited = read_description(description_from(message.description))
                return Change(description=edited.keeping_references(known))
            case "event":
                return Change([Turn(event=story_wire.read_event(message.event, known))])
            case "end_event":
                if all(event.id != message.end_event for event in self.teller.upcoming.events):
                    raise InputError(f"no event with the id {quoted(message.end_event)} is active or still to come")
                return Change([Turn(ended=message.end_event)])
            case "approach":
                approach = story_wire.read_approach(message.approach, known, sequence)
                self.errands.require("director")
                shown = Event(approach.text, "The player") if approach.deed else None
                return Change([Turn(approach=approach, event=shown)])
        raise InputError("the story input has no kind that this server knows")

    async def _refer(self, reference: v1.Reference, sequence: int, request_id: str) -> None:
        subject, settings, text = reference.subject, self._start.settings, ""
        if reference.cut:
            if subject:
                raise InputError("a cut starts a shot of the whole scene, so it takes no subject")
            image = await self._shrunk(reference.image, settings.width, settings.height, self._start.fit)
            await self.teller.tell(
                lambda known: Change([Turn(cut=image)], dataclasses.replace(known, reference="")), sequence, request_id
            )
            return
        self.teller.description.with_reference(subject, "")
        if reference.image:
            self.errands.require("vision")
            image = await self._shrunk(reference.image, LOOK_SIDE, LOOK_SIDE, "within")
            text = (await self.errands.run(DescribeImage(image, bool(subject)), Caption, sequence)).text[:MAX_TEXT]
        told = await self.teller.tell(
            lambda known: Change((), known.with_reference(subject, text)), sequence, request_id
        )
        if told and text:
            self.notify(v1.Notice(sequence=sequence, seen=v1.Seen(text=text, subject=subject)))

    async def _shrunk(self, image: bytes, width: int, height: int, fit: str) -> bytes:
        return await self._convert_picture(image, lambda file: shrunk(file, width, height, fit))
