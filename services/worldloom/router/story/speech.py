"""One stream's live speech. Pieces are cut into utterances as they come, and those are transcribed in order."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import numpy as np

from worldloom import v1
from worldloom.contract.tasks import Prepare, Prepared, Transcribe, TranscribeFile, Transcript
from worldloom.media.audio_files import MAX_BYTES as MAX_AUDIO_BYTES
from worldloom.media.opus import OpusDecoder
from worldloom.media.utterances import Utterances
from worldloom.router import limits
from worldloom.router.errors import explain, setback_reason
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.story.inputs import StoryInputs
from worldloom.router.story.speech_mode import SpeechMode
from worldloom.world.clock import SAMPLE_RATE
from worldloom.world.errors import InputError, WorldloomError

MAX_PIECE_BYTES = 256 * 2**10  # of samples, which are searched on the router's own thread
MAX_WAITING = 8  # utterances
FILE_SECONDS = 0.4  # between two looks at a growing file


class Transcription:
    """One stretch of speech, from its first piece to one with `end`. It owns the audio that awaits transcription."""

    def __init__(self, inputs: StoryInputs, sequence: int, first: v1.SpeechPiece) -> None:
        inputs.check_listener(first.subject)
        self._inputs, self._mode, self._format = inputs, SpeechMode.of(first), _format(first)
        self._sequence = sequence  # of the latest piece
        self._order = asyncio.Lock()
        self._waiting = 0
        self._file, self._file_utterances = bytearray(), 0
        self._opus = OpusDecoder() if first.HasField("opus_packet") else None
        rate = limits.within("sample_rate", first.sample_rate, 8000, 192_000) if first.HasField("pcm") else SAMPLE_RATE
        channels = (limits.within("channels", first.channels, 0, 2) or 1) if first.HasField("pcm") else 2
        self._utterances = Utterances(rate, channels)
        self._soon(self._prepare)

    def take(self, sequence: int, piece: v1.SpeechPiece) -> None:
        self._sequence = sequence
        if piece.WhichOneof("kind") is None:
            return
        if (_format(piece), SpeechMode.of(piece)) != (self._format, self._mode):
            raise InputError(
                "the speech changed its kind, rate, channels, subject, lasting or deed; send a piece with end first"
            )
        if piece.HasField("file_part"):
            limits.within("a recording's size in bytes", len(self._file) + len(piece.file_part), 0, MAX_AUDIO_BYTES)
            self._file += piece.file_part
            if not self._waiting:
                self._soon(self._follow_file)
            return
        limits.within("a speech piece's size in bytes", len(piece.pcm or piece.opus_packet), 0, MAX_PIECE_BYTES)
        pcm = piece.pcm
        if self._opus and piece.opus_packet:
            pcm = (self._opus.decode(piece.opus_packet).T.clip(-1, 1) * 32767).astype("<i2").tobytes()
        for utterance in self._utterances.feed(pcm):
            self._soon(lambda samples=utterance: self._transcribe(samples))  # type: ignore[misc]

    async def finish(self) -> None:
        async with self._order:
            if self._file:
                await self._read_file(whole=True)
            for utterance in self._utterances.flush():
                await self._transcribe(utterance)
            if self._utterances.only_noise:
                await self._inputs.hear(Transcript(("",)), self._mode, self._sequence)

    def _soon(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                async with self._order:
                    await work()
            except WorldloomError as error:
                self._lost(str(refusal := explain(error)), setback_reason(refusal, "SPEECH_FAILED"))
            finally:
                self._waiting -= 1

        if self._waiting >= MAX_WAITING:
            self._lost("speech comes faster than it can be transcribed")
            return
        self._waiting += 1
        self._inputs.story.background.spawn(run())

    async def _prepare(self) -> None:
        await self._inputs.tasks.run(Prepare("speech"), Prepared, self._sequence)
        await self._follow_file()

    async def _transcribe(self, samples: np.ndarray) -> None:
        task = Transcribe(samples.astype(np.float32).tobytes())
        transcript = await self._inputs.tasks.run(task, Transcript, self._sequence)
        await self._inputs.hear(transcript, self._mode, self._sequence)

    async def _follow_file(self) -> None:
        read = 0
        while read < len(self._file):
            read = len(self._file)
            with suppress(InputError):  # Its end will say what is wrong.
                await self._read_file(whole=False)
            await asyncio.sleep(FILE_SECONDS)

    async def _read_file(self, whole: bool) -> None:
        task = TranscribeFile(bytes(self._file), whole, self._file_utterances)
        transcript = await self._inputs.tasks.run(task, Transcript, self._sequence)
        self._file_utterances += len(transcript.texts)
        await self._inputs.hear(transcript, self._mode, self._sequence)

    def _lost(self, why: str, reason: str = "SPEECH_FAILED") -> None:
        self._inputs.status.warn(self._sequence, reason, why)


class SpeechInput:
    """One stream's speech pieces. It starts a Transcription with each first piece, and answers each last one."""

    def __init__(self, inputs: StoryInputs, player: AttachedPlayer) -> None:
        self._inputs, self._player = inputs, player
        self._transcription: Transcription | None = None
        self._refusal: WorldloomError | None = None  # The pieces that follow a refused one are dropped, until `end`.

    def take(self, sequence: int, piece: v1.SpeechPiece) -> asyncio.Task[None] | None:
        """Take one piece. For a piece with `end`, this gives the task that will answer it."""
        refused_before = self._refusal is not None
        try:
            if not self._refusal and (self._transcription or piece.WhichOneof("kind")):
                if piece.WhichOneof("kind"):
                    self._player.caller.require_scope(*SpeechMode.of(piece).scopes)
                self._transcription = self._transcription or Transcription(self._inputs, sequence, piece)
                self._transcription.take(sequence, piece)
        except WorldloomError as error:
            self._refusal = error
        transcription, refusal = self._transcription, self._refusal
        if refusal and (piece.end or not refused_before):
            self._player.refuse(sequence, explain(refusal))
        if not piece.end:
            return None
        self._transcription = self._refusal = None
        if transcription and not refusal:
            return self._inputs.answer(self._player, sequence, transcription.finish, slow=True)
        if not refusal:
            self._player.acknowledge(sequence)
        return None


def _format(piece: v1.SpeechPiece) -> tuple[str | None, int, int]:
    return piece.WhichOneof("kind"), piece.sample_rate, piece.channels or 1
