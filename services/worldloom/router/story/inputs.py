"""A player's story inputs, from the message to the stored change. Each runs as a task beside the video."""

import asyncio
import textwrap
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from worldloom import v1
from worldloom.access.caller import Scope
from worldloom.contract.tasks import TranscribeFile, Transcript
from worldloom.journal.errors import JournalError
from worldloom.media.audio_files import MAX_BYTES as MAX_AUDIO_BYTES
from worldloom.router import limits
from worldloom.router.budgets import Budgets
from worldloom.router.errors import Reason, RpcError, explain
from worldloom.router.moderation.moderation import Sender
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.story.changes import Change, Standing
from worldloom.router.story.reader import StoryReader
from worldloom.router.story.speech_mode import SpeechMode
from worldloom.router.story.story import LiveStory
from worldloom.router.waiting import cancel
from worldloom.world.story import MAX_WORDS_LENGTH

Checked = TypeVar("Checked")

MAX_QUICK, MAX_SLOW = 64, 4  # inputs in progress. A slow one holds a file


class StoryInputs:
    """Owns the story inputs that are in progress. Each ends in an acknowledgement or a refusal."""

    def __init__(self, story: LiveStory, budgets: Budgets) -> None:
        self.story, self.tasks, self.status = story, story.tasks, story.status
        self.sender = Sender.of(story.world, "player")
        self._reader = StoryReader(story.world, self.sender, story.tasks, budgets, story.moderation)
        self._running: dict[bool, deque[asyncio.Task[None]]] = {False: deque(), True: deque()}  # by slowness
        self._order = asyncio.Lock()

    def take(self, player: AttachedPlayer, sequence: int, message: v1.StoryInput) -> asyncio.Task[None] | None:
        slow = message.WhichOneof("kind") in ("reference", "recording")
        return self.answer(player, sequence, lambda: self._apply(player, sequence, message), slow)

    async def in_order(self, check: Awaitable[Checked], store: Callable[[Checked], Awaitable[object]]) -> None:
        """Inputs are checked side by side, since moderation may be slow, and stored in the order in which they came."""
        checking = asyncio.ensure_future(check)
        try:
            async with self._order:
                await store(await checking)
        finally:
            await cancel(checking)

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

    async def hear(self, transcript: Transcript, mode: SpeechMode, sequence: int, request_id: str = "") -> None:
        """Store each utterance, in several pieces if it is too long for one, and report those without words."""
        utterances = [" ".join(text.split()) for text in transcript.texts]
        if missed := utterances.count(""):
            where = f"{missed} of {len(utterances)} stretches of sound" if any(utterances) else "the sound"
            message = "; ".join(filter(None, [f"no words were made out in {where}", transcript.hint]))
            self.status.warn(sequence, "NO_WORDS_HEARD", message)
        texts = [part for text in utterances for part in textwrap.wrap(text, MAX_WORDS_LENGTH, break_on_hyphens=False)]
        if not texts:
            return

        def change(standing: Standing) -> Change:
            return Change([mode.turn(text, standing.description, sequence) for text in texts])

        await self.story.moderation.check(self.sender, "transcript", texts)
        if await self.story.tell(change, "player", sequence, request_id):
            for text in texts:
                self.status.notify(v1.Notice(sequence=sequence, heard=mode.heard(text)))

    async def _apply(self, player: AttachedPlayer, sequence: int, message: v1.StoryInput) -> None:
        request_id, kind = limits.request_id(message.request_id), message.WhichOneof("kind")
        if kind == "description" and player.caller.role:
            raise RpcError(Reason.FORBIDDEN, "a session token cannot edit the description; use an API key")
        player.caller.require_scope(*_scopes(message))
        if self.story.has_taken(request_id):
            return
        if kind == "recording":
            recording = message.recording
            self.check_listener(recording.subject)
            limits.within("a recording's size in bytes", len(recording.file), 1, MAX_AUDIO_BYTES)
            transcript = await self.tasks.run(TranscribeFile(recording.file), Transcript, sequence)
            await self.hear(transcript, SpeechMode.of(recording), sequence, request_id)
        elif kind == "reference":
            make, seen = await self._reader.picture(message.reference, self.story.description, sequence)
            if await self.story.tell(make, "player", sequence, request_id) and seen:
                self.status.notify(
                    v1.Notice(sequence=sequence, seen=v1.Seen(text=seen, subject=message.reference.subject))
                )
        else:
            reading = self._reader.words(message, sequence)
            await self.in_order(reading, lambda make: self.story.tell(make, "player", sequence, request_id))


def _scopes(message: v1.StoryInput) -> tuple[Scope, ...]:
    match message.WhichOneof("kind"):
        case "recording":
            return SpeechMode.of(message.recording).scopes
        case "reference":
            return ("pictures",)
        case "approach" if not message.approach.HasField("deed"):
            return ("speech",)
    return ("events",)
