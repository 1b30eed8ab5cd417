"""Tells the player whenever a committed chunk was made without some of the words that were given for it."""

from collections.abc import Iterable

from worldloom.journal.types import Chunk, Inputs
from worldloom.router.session.composer import Composer
from worldloom.router.session.status import SessionStatus
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings
from worldloom.world.story import MAX_LASTING, Event, Story


class Omissions:
    """Compares each chunk with its inputs. It remembers what it has told, and so reports a lasting loss once."""

    def __init__(self, composer: Composer, settings: Settings, last: Chunk | None, status: SessionStatus) -> None:
        self._composer = composer
        self._settings = settings
        self._story = last.story if last else Story()
        self._read = self._active(last) if last else ()  # the events in the last text that was composed in time
        self._waiting: tuple[Event, ...] = ()  # active events that have yet to reach the model
        self._status = status
        self._told: dict[str, str] = {}  # the last message for each reason

    def tell_again(self) -> None:
        """Forget what was told, because a new player has attached."""
        self._told.clear()

    def committed(self, inputs: Inputs, chunk: Chunk) -> None:
        active = self._active(chunk)
        if (warning := self._composer.warning(chunk)) is not None:
            self._read = active
            self._tell(chunk, "PROMPT_SHORTENED", warning)
        missed = _names(event for event in self._waiting if event not in active)
        self._waiting = tuple(event for event in active if event not in self._read)
        self._tell(chunk, "EVENT_MISSED", missed and f"the encoder was too slow, so the model never read {missed}")
        self._tell(chunk, "NEGATIVE_PROMPT_UNREAD", self._composer.negative_warning)
        before, self._story = self._story, chunk.story
        ended = _names(before.crowded_out(inputs.turns, *self._settings.span(chunk.index)))
        crowded = f"only {MAX_LASTING} lasting events can be active, so the oldest have ended: {ended}"
        self._tell(chunk, "EVENT_ENDED", crowded if ended else "")

    def _active(self, chunk: Chunk) -> tuple[Event, ...]:
        return chunk.story.active(self._settings.span(chunk.index)[1])

    def _tell(self, chunk: Chunk, reason: str, message: str) -> None:
        if message and message != self._told.get(reason):
            self._status.warn(chunk.last_input_id, reason, message)
        self._told[reason] = message


def _names(events: Iterable[Event]) -> str:
    return ", ".join(quoted(event.sentence) for event in events)
