"""Holds a world file to all that the calls which make a world are held to: their limits, and moderation."""

import hashlib
from collections.abc import Sequence

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import PlanRestore, RestorePlan
from worldloom.contract.tasks import TranscribeFile, Transcript
from worldloom.inputs.shots import unpack_shot
from worldloom.journal.archive_format import Head
from worldloom.journal.types import Chunk, Start, World
from worldloom.router.api import from_proto
from worldloom.router.api.parts import RouterParts
from worldloom.router.budgets import WAIT_SECONDS
from worldloom.router.fleet.encoder import RemoteEncoder
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.fleet.remote import AdaptiveTimeout
from worldloom.router.moderation.moderation import Sender, texts_in
from worldloom.router.story.tasks import TaskClient
from worldloom.world.errors import InputError
from worldloom.world.story import Line


class ImportChecks:
    """The checks of one import. The world appears only once it has passed them all."""

    def __init__(self, tenant: str, fleet: Fleet, parts: RouterParts) -> None:
        self._tenant, self._fleet, self._parts, self._moderation = tenant, fleet, parts, parts.moderation

    def head(self, head: Head) -> None:
        """Weights that are not served yet are no reason to refuse it."""
        from_proto.check_stored(head.start, head.inputs)
        from_proto.labels(head.labels)
        unpack_shot(head.image)

    async def chunk(self, start: Start, chunk: Chunk) -> None:
        """Only the model's family can judge a memory. If no encoder answers now, a denoiser does so at the restore."""
        if self._fleet.encoders_of(start.fingerprint):
            request = PlanRestore(start.settings, chunk.index - chunk.shot, bytes(chunk.memory))
            try:
                await RemoteEncoder(self._fleet, start).choose().ask(request, RestorePlan)
            except StageError as error:
                if error.reason is Code.INVALID:
                    raise InputError(f"chunk {chunk.index} of the world file cannot be played: {error}") from error

    async def world(self, world: World) -> None:
        """A file may have been made by hand, so its voices and its video need not be what its words say."""
        if not self._moderation.enabled:
            return
        records, start, clock = self._parts.streams.reader.journal.records, world.start, world.start.clock
        judge = _Judge(world, self._fleet, self._parts)
        await judge.check(start, await records.image(world.id))
        await judge.check((world.inputs.prompt, world.inputs.description))
        for turn in world.inputs.turns:
            await judge.check(turn, turn.cut, [turn.line] if turn.line else [])
        due = 0.0
        with self._parts.streams.reader.playback(world) as playback:
            for index in range(world.chunks):
                (chunk,) = await records.chunks(world.id, [index])
                buttons = [action.buttons for action in chunk.actions]
                await judge.check(
                    (chunk.prompt, chunk.description, chunk.story, chunk.text, buttons), chunk.image, chunk.story.lines
                )
                if (frame := clock.first_frame(index + 1) - 1) >= due or index == world.chunks - 1:
                    due = frame + (self._moderation.frame_seconds or 0) * clock.fps
                    async with self._parts.budgets.replays.hold((world.tenant,), timeout=WAIT_SECONDS):
                        picture = await playback.picture(frame)
                    verdict = await self._moderation.judge_frame(world.tenant, picture, "import")
                    await self._moderation.enforce(judge.sender, verdict)


class _Judge:
    """Sends each of an imported world's texts and voices once, though most are in many of its chunks."""

    def __init__(self, world: World, fleet: Fleet, parts: RouterParts) -> None:
        self.sender = Sender(world.tenant, "backend", labels=world.labels)
        self._tasks = TaskClient(world, fleet, AdaptiveTimeout(fleet, world.start))
        self._moderation = parts.moderation
        self._seen: set[bytes] = set()

    async def check(self, words: object, shot: bytes = b"", lines: Sequence[Line] = ()) -> None:
        texts = [text for text in texts_in(words) if self._is_new(text.encode())]
        for voice in (line.voice for line in lines if line.voice and self._is_new(line.voice)):
            texts += (await self._tasks.run(TranscribeFile(voice), Transcript)).texts
        await self._moderation.check(self.sender, "import", texts, shot)

    def _is_new(self, data: bytes) -> bool:
        before = len(self._seen)
        self._seen.add(hashlib.sha256(data).digest())
        return len(self._seen) > before
