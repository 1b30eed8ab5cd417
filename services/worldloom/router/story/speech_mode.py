"""What the player's utterances become: passing events, lasting events, lines or deeds."""

from dataclasses import dataclass

from worldloom import v1
from worldloom.access.caller import Scope
from worldloom.router.story.reader import approach_turn
from worldloom.world.description import WorldDescription
from worldloom.world.errors import InputError
from worldloom.world.story import Event, Turn


@dataclass(frozen=True)
class SpeechMode:
    """The fields that Recording, SpeechPiece and Heard share."""

    subject: str
    lasting: bool
    deed: bool

    @classmethod
    def of(cls, message: v1.Recording | v1.SpeechPiece) -> "SpeechMode":
        if message.lasting and message.subject:
            raise InputError("speech to a subject is a line or a deed, and only an event can be lasting; drop one")
        if message.deed and not message.subject:
            raise InputError("a deed needs a subject, which is the character that reacts to it")
        return cls(message.subject, message.lasting, message.deed)

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """Speaking needs its own scope, and the one that typing the same words would need."""
        return ("speech",) if self.subject and not self.deed else ("speech", "events")

    def turn(self, text: str, description: WorldDescription, sequence: int) -> Turn:
        if self.subject:
            return approach_turn(description.character(self.subject).name, text, self.deed, sequence)
        return Turn(event=Event(text, lasting=self.lasting))

    def heard(self, text: str) -> v1.Heard:
        return v1.Heard(text=text, subject=self.subject, lasting=self.lasting, deed=self.deed)
