"""The encoder's slow work, done by pretrained models. It is started and then polled, so it holds up no request."""

from typing import ClassVar, Literal

import msgspec

from worldloom.world.description import WorldDescription
from worldloom.world.reaction import DirectorReply
from worldloom.world.story import Approach, StoryFact

AbilityName = Literal["speech", "vision", "director", "judge", "recall", "voice"]
ABILITIES: tuple[AbilityName, ...] = ("speech", "vision", "director", "judge", "recall", "voice")


class Ability(msgspec.Struct, frozen=True):
    """Whether an encoder can do one kind of task."""

    available: bool
    detail: str  # the model, or what is missing


class Tagged(msgspec.Struct, tag=True, frozen=True):
    """The base of tasks and their outcomes, which travel under their class's name."""


class Prepare(Tagged, frozen=True):
    """Load a model ahead of its first use. Gives Prepared."""

    needs: AbilityName


class Prepared(Tagged, frozen=True):
    """The outcome of Prepare: the model is loaded."""


class Transcribe(Tagged, frozen=True):
    """Turn one utterance into text. Its outcome is a Transcript."""

    needs: ClassVar[AbilityName] = "speech"
    samples: bytes  # float32, mono, 16 kHz


class TranscribeFile(Tagged, frozen=True):
    """Turn the utterances in an audio file into text. Its outcome is a Transcript."""

    needs: ClassVar[AbilityName] = "speech"
    file: bytes
    whole: bool = True  # or else more is to come, and an utterance at its end may go on
    skip: int = 0  # utterances that an earlier, shorter version of the file had


class Transcript(Tagged, frozen=True):
    """The words that were heard."""

    texts: tuple[str, ...]  # one for each utterance; "" if it held no words, or for a whole file of other sounds
    hint: str = ""  # for the speaker, on why a text is empty


class DescribeImage(Tagged, frozen=True):
    """Describe a reference image in words. Its outcome is a Caption."""

    needs: ClassVar[AbilityName] = "vision"
    image: bytes
    of_subject: bool  # or of a scene


class Caption(Tagged, frozen=True):
    """The words that describe an image."""

    text: str


class Direct(Tagged, frozen=True):
    """Decide how a character reacts to the player. Its outcome is a Direction."""

    needs: ClassVar[AbilityName] = "director"
    description: WorldDescription
    approach: Approach
    events: tuple[str, ...]  # active
    recent: tuple[StoryFact, ...]  # the last that the character knows, oldest first
    candidates: tuple[StoryFact, ...]  # of any age, oldest first
    seed: int


class Direction(Tagged, frozen=True):
    """A character's reaction, with the facts that the director recalled for it."""

    reaction: DirectorReply
    recalled: tuple[StoryFact, ...]  # oldest first
    unread_tokens: int = 0  # of the description and the player's words, which the director had no room for


class Speak(Tagged, frozen=True):
    """Say a line in a voice. Its outcome is a Spoken."""

    needs: ClassVar[AbilityName] = "voice"
    text: str
    voice: str


class Spoken(Tagged, frozen=True):
    """A line as encoded audio."""

    voice: bytes  # see media.opus.encode_voice
    seconds: float


StoryTask = Prepare | Transcribe | TranscribeFile | DescribeImage | Direct | Speak
Outcome = Prepared | Transcript | Caption | Direction | Spoken
