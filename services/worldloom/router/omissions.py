"""Tells the player whenever a committed chunk was made without some of the words that were given for it."""

from collections.abc import Callable

from worldloom import v1
from worldloom.journal.types import Chunk, Inputs
from worldloom.router.composer import Composer
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings
from worldloom.world.story import MAX_LASTING, Story


class Omissions:
    """Remembers what the player has been told, so that a cut which lasts for many chunks is reported once."""

    def __init__(
        self, composer: Composer, settings: Settings, last: Chunk | None, notify: Callable[[v1.Notice], None]
    ) -> None:
        self._composer = composer
        self._settings = settings
        self._story = last.story if last else Story()
        self._notify = notify
        self._told: dict[str, str] = {}  # the last message for each reason

    def tell_again(self) -> None:
        """A new player has attached."""
        self._told.clear()

    def committed(self, inputs: Inputs, chunk: Chunk | None) -> None:
        assert chunk
        if (warning := self._composer.warning(chunk)) is not None:
            self._tell(chunk, "PROMPT_SHORTENED", warning)
        self._tell(chunk, "NEGATIVE_PROMPT_UNREAD", self._composer.negative_warning)
        before, self._story = self._story, chunk.story
        ended = before.crowded_out(inputs.turns, *self._settings.span(chunk.index))
        names = ", ".join(quoted(event.sentence) for event in ended)
        crowded = f"only {MAX_LASTING} lasting events can be active, so the oldest have ended: {names}"
        self._tell(chunk, "EVENT_ENDED", crowded if ended else "")

    def _tell(self, chunk: Chunk, reason: str, message: str) -> None:
        if message and message != self._told.get(reason):
            self._notify(v1.Notice(sequence=chunk.last_input_id, setback=v1.Setback(reason=reason, message=message)))
        self._told[reason] = message
