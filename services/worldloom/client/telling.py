"""The half of a player's stream that changes the story. It is the same in real time and stepped."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from worldloom import v1
from worldloom.client import arguments, descriptions, pictures, requests, story_inputs
from worldloom.client.errors import StateError, UnavailableError, refusal
from worldloom.client.ledger import Ledger
from worldloom.client.link import Link
from worldloom.client.sources import FileSource
from worldloom.client.story_types import Heard, Notice, Reaction, Seen, Setback
from worldloom.world.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Kind = TypeVar("Kind", bound=Notice)

PIECE_BYTES = 2**16
_NO_REACTION = ("DIRECTOR_FAILED", "MODERATION_REFUSED", "MODERATION_UNAVAILABLE")


class Telling(ABC):
    """The methods of AsyncStream that change the story.

    Each returns once its change would survive any crash. A refusal raises, and the stream goes on.
    """

    _ledger: Ledger
    _speech_start: int | None = None  # the sequence of the first piece since the last end

    @property
    @abstractmethod
    def _link(self) -> Link: ...

    @abstractmethod
    async def _require_player(self) -> None: ...

    async def describe(self, description: descriptions.DescriptionSource) -> int:
        """Replace the world's description. References that it leaves empty are kept."""
        return await self._tell(await story_inputs.description(description))

    async def send_event(
        self,
        text: str,
        subject: str = "",
        *,
        start: float | None = None,
        seconds: float | None = None,
        lasting: bool = False,
        id: str | None = None,
    ) -> str:
        """Add an event and return its id. `start` is in seconds from the world's start, by default the next chunk."""
        story = story_inputs.event(text, subject, start, seconds, lasting, id)
        story.event.id = story.event.id or _new_id()
        await self._tell(story)
        return story.event.id

    async def end_event(self, id: str) -> int:
        return await self._tell(story_inputs.end_event(id))

    async def say(self, subject: str, line: str) -> int:
        """Speak to a character. Return the sequence to pass to `reaction`."""
        return await self._tell(story_inputs.approach(subject, line=line))

    async def act(self, subject: str, deed: str) -> int:
        """Do something near a character. `deed` continues "The player", as in "hands over a leaf"."""
        return await self._tell(story_inputs.approach(subject, deed=deed))

    async def reaction(self, sequence: int, timeout: float | None = 600) -> Reaction:
        """Wait for the answer to a line, a deed, or what was Heard. Raises if it fails or is held back."""
        self._link.require_here()
        sequence = arguments.count("sequence", sequence)
        timeout = None if timeout is None else arguments.number("timeout", timeout)

        def outcome() -> Reaction | Setback | None:
            failed = (each for each in self._notices(Setback, sequence) if each.reason in _NO_REACTION)
            return next(iter(self._notices(Reaction, sequence)), None) or next(failed, None)

        try:
            async with asyncio.timeout(timeout):
                await self._link.wait_for(outcome)
        except TimeoutError:
            raise UnavailableError(f"no reaction came within {timeout:g} s", "DIRECTOR_SLOW") from None
        if isinstance(found := outcome(), Setback):
            raise refusal(found.reason, found.message)
        if found is None:
            raise StateError("the stream ended before the reaction", "SESSION_FINISHED")
        return found

    async def send_reference(self, image: pictures.ImageSource | None, subject: str = "") -> str:
        """Add what the vision model sees in a picture to the description, and return it. None removes it again."""
        sequence = await self._tell(await story_inputs.reference(image, subject))
        return next((seen.text for seen in self._notices(Seen, sequence)), "")

    async def cut(
        self, image: pictures.ImageSource, references: Mapping[str, pictures.ImageSource] | None = None
    ) -> int:
        """Start a new shot from this image, and from `references` as in `create_session`. The story goes on."""
        return await self._tell(await story_inputs.cut(image, references))

    async def send_recording(
        self, recording: FileSource, subject: str = "", *, lasting: bool = False, deed: bool = False
    ) -> list[Heard]:
        """Send a sound file. Each utterance becomes a line spoken to the subject, or with `deed` a deed near it.

        Without a subject it becomes an event, which passes unless it is `lasting`.
        """
        file = await asyncio.to_thread(requests.recording, recording)
        message = requests.message(v1.Recording, file=file, subject=subject, lasting=lasting, deed=deed)
        sequence = await self._tell(v1.StoryInput(recording=message))
        return self._notices(Heard, sequence)

    async def send_speech(
        self,
        samples: "bytes | NDArray[Any]",
        sample_rate: int,
        channels: int = 1,
        subject: str = "",
        *,
        lasting: bool = False,
        deed: bool = False,
    ) -> None:
        """Send live sound: 16-bit PCM, or an array (sample) or (sample, channel) of int16 or floats from -1 to 1.

        This does not wait. Each utterance that a pause ends comes to `on_event` as Heard.
        `subject`, `lasting` and `deed` are as in `send_recording`, and must stay the same until `end_speech`.
        """
        await self._require_player()
        if hasattr(type(samples), "__array__"):
            import numpy as np  # The caller has it, since this is one of its arrays.

            samples = np.asarray(samples)
            if samples.dtype.kind == "f":
                samples = (np.nan_to_num(samples).clip(-1, 1) * 32767).astype(np.int16)
            if samples.dtype != np.int16 or samples.ndim not in (1, 2):
                raise InputError(f"samples must be int16 or floats, by (sample, channel), not {samples.dtype}")
            channels = samples.shape[1] if samples.ndim == 2 else channels
            samples = samples.astype("<i2").tobytes()
        if not isinstance(samples, bytes | bytearray | memoryview):
            raise arguments.wrong("samples", "the bytes of 16-bit PCM, or a NumPy array", samples)
        samples = bytes(samples)
        shape = {"sample_rate": sample_rate, "channels": channels, "subject": subject, "lasting": lasting, "deed": deed}
        for start in range(0, len(samples), PIECE_BYTES):
            piece = requests.message(v1.SpeechPiece, pcm=samples[start : start + PIECE_BYTES], **shape)
            sequence = self._ledger.add(speech=piece)
            self._speech_start = self._speech_start or sequence
        self._link.notify()

    async def end_speech(self) -> list[Heard]:
        """End the utterance under way, and return all that was heard since the last end."""
        await self._require_player()
        first, self._speech_start = self._speech_start, None
        last = await self._answered(self._ledger.add(speech=v1.SpeechPiece(end=True)))
        return self._notices(Heard, first or last, last)

    async def _tell(self, story: v1.StoryInput) -> int:
        await self._require_player()
        story.request_id = _new_id()
        return await self._answered(self._ledger.add(story=story))

    async def _answered(self, sequence: int) -> int:
        await self._link.answer(sequence)
        return sequence

    def _notices(self, kind: type[Kind], first: int, last: int | None = None) -> list[Kind]:
        wanted = range(first, (last or first) + 1)
        return [notice for notice in self._link.notices if isinstance(notice, kind) and notice.sequence in wanted]


def _new_id() -> str:
    return uuid.uuid4().hex
