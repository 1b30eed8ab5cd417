"""What the SDK gives of a world's story. Times are seconds from the world's start."""

from dataclasses import dataclass, field

from worldloom.world.description import Subject, WorldDescription
from worldloom.world.pose import Pose


@dataclass(frozen=True, kw_only=True)
class WorldEvent:
    id: str
    text: str
    subject: str  # "" for the scene
    start: float
    seconds: float | None  # None if it lasts
    author: str = "unspecified"  # "player", "backend" or "model"


class SecretCharacter(Subject):
    """A subject as a token's holder sees it: it answers, but its persona is the backend's secret and reads as ""."""

    @property
    def has_persona(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class StoryEntry:
    """One thing that has happened or been said."""

    # event, event_ended, line, deed, answer, attribute or cut; in a watch also prompt, description or reference
    kind: str
    author: str  # "player", "backend" or "model"
    text: str
    subject: str  # who an event happens to, who is addressed, or who answers; "" for the scene
    event_id: str
    lasting: bool
    turn: int  # counts the world's story inputs and answers from 1
    answers: int  # the turn of the line or deed that this answers, or 0
    chunk: int  # from `list_story` only: the chunk that it first shows in
    attribute: str = ""  # the one that an answer has changed to `text`


@dataclass(frozen=True, kw_only=True)
class Fact:
    text: str
    subject: str  # the character that knows it, or "" if all do
    chunk: int


@dataclass(frozen=True, kw_only=True)
class Subtitle:
    subject: str
    text: str
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class WorldState:
    """A world's story and the player's place in it, as one chunk left them."""

    chunk: int
    timestamp: float
    pose: Pose
    description: WorldDescription
    events: tuple[WorldEvent, ...]  # active
    facts: tuple[Fact, ...]  # the latest 500
    fact_count: int
    prompt: str  # exactly as the model read it
    shot_start_chunk: int
    subtitles: tuple[Subtitle, ...]


@dataclass(frozen=True, kw_only=True)
class Notice:
    """News of the slow work that runs beside the video, such as speech recognition or a character's answer."""

    sequence: int  # of the input that led to it, or 0 if the backend's did


@dataclass(frozen=True, kw_only=True)
class Heard(Notice):
    text: str
    subject: str
    lasting: bool = False
    deed: bool = False


@dataclass(frozen=True, kw_only=True)
class Seen(Notice):
    text: str
    subject: str


@dataclass(frozen=True, kw_only=True)
class Reaction(Notice):
    subject: str
    line: str
    event: str
    facts: tuple[str, ...]
    recalled: tuple[str, ...]  # the old facts that the director was given
    attributes: dict[str, str] = field(default_factory=dict)  # those that it has changed, with their new values


@dataclass(frozen=True, kw_only=True)
class Told(Notice):
    """The backend has added this to the story."""

    entry: StoryEntry


@dataclass(frozen=True, kw_only=True)
class Loading(Notice):
    model: str
    done_bytes: int
    total_bytes: int


@dataclass(frozen=True, kw_only=True)
class Setback(Notice):
    """Something was late, lost or left out, such as the end of a long prompt. The world plays on."""

    reason: str
    message: str
