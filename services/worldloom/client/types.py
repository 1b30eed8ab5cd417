"""What the SDK takes and gives. States and other choices are the API's names in lower case, without their prefix."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from worldloom.client.story_types import Notice, Subtitle
from worldloom.world.action import Perspective
from worldloom.world.clock import VideoFormat
from worldloom.world.controls import KEYS, Button, ControlSpec
from worldloom.world.description import WorldDescription
from worldloom.world.keys import KEY_NAMES
from worldloom.world.pose import Pose
from worldloom.world.settings import Settings
from worldloom.world.spec import Variant

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Mode = Literal["real_time", "stepped"]
Role = Literal["player", "spectator"]
Fit = Literal["crop", "stretch"]
Order = Literal["last_created", "last_played"]
Scope = Literal["controls", "prompts", "events", "speech", "pictures"]


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """A prompt in parts, which the server writes into the model's template.

    In a change, None keeps a part and "" clears it.
    """

    scene: str | None = None
    character: str | None = None
    event: str | None = None


@dataclass(frozen=True, kw_only=True)
class Action:
    """What the player does during one latent frame."""

    pitch: float = 0.0  # degrees, up is positive
    yaw: float = 0.0  # degrees, right is positive
    forward: int = 0  # 1 forward, -1 back
    lateral: int = 0  # 1 right, -1 left
    jump: bool = False
    perspective: Perspective | None = None  # None keeps it
    buttons: tuple[str, ...] = ()  # the names of those of Model.buttons that are down


@dataclass(frozen=True, kw_only=True)
class Session:
    """A world, as it was when the server was asked."""

    name: str
    model: str
    state: str
    mode: str
    lossless: bool
    prompt: str | Prompt
    settings: Settings
    labels: Mapping[str, str]
    chunk_count: int
    frame_count: int
    rewind_count: int
    size_bytes: int
    max_seconds: float | None
    fingerprint: str
    parent: str | None
    parent_chunk_count: int
    create_time: datetime
    update_time: datetime
    description: WorldDescription = WorldDescription()
    sound: bool = False
    delivery: VideoFormat = VideoFormat()  # `settings` has the generated size and rate
    title: str = ""
    real_time_factor: float = 0.0  # expected seconds of work for a second of video; 0 if the server does not know
    play_time: datetime | None = None  # when a player last joined or left, or else create_time
    flagged_chunk: int | None = None  # moderation flagged a frame of it; rewind to at most this to play on
    parent_title: str = ""  # as it was when this fork was made


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """How a worker computes."""

    stage: str
    device: str
    rank_count: int
    backend: str
    attention: str
    precision: str


@dataclass(frozen=True, kw_only=True)
class Model:
    """A model that the server offers, and what it can do."""

    name: str
    description: str
    variants: dict[str, Variant]  # the first is the default
    max_latent_frames: int
    quantised_look: bool
    emulation: str  # the timing profile that its workers are slowed to, if any
    max_prompt_tokens: int = 0  # 0 if it has no such limit
    sound_by_default: bool = False
    abilities: Mapping[str, str] = field(default_factory=dict)  # the model of each that is there
    missing: Mapping[str, str] = field(default_factory=dict)  # the others, and why
    voices: tuple[str, ...] = ()
    real_time_factor: float = 0.0  # as in Session, for a world with the default settings
    runtimes: tuple[Runtime, ...] = ()
    keys: tuple[str, ...] = ()  # those of w, s, a, d, space, up, down, left and right that it takes
    perspectives: tuple[Perspective, ...] = ()  # the first is the default
    buttons: tuple[Button, ...] = ()  # its own controls, whose names are written like keys
    exact_restore: bool = True  # after a failure, a fork or a rewind, the same inputs give the same frames
    field_of_view: float = 90.0  # degrees across the generated frame
    max_pitch: float = 90.0  # degrees that it can look up or down
    revisions: bool = False  # it can be steered inside a chunk
    references: tuple[str, ...] = ()  # the names of the pictures that it takes with a start image or a cut

    @property
    def controls(self) -> ControlSpec:
        """The model's controls by axis, in the form that checks an action."""
        axes = tuple(dict.fromkeys(axis for key, (axis, _) in KEYS.items() if key in map(KEY_NAMES.get, self.keys)))
        return ControlSpec(axes, self.perspectives, self.buttons, self.quantised_look, self.max_pitch)


@dataclass(frozen=True, kw_only=True)
class _Timed:
    index: int  # counted from the world's start
    chunk: int
    timestamp: float  # seconds from the world's start
    input_sequence: int  # of the last input that the frame reflects
    subtitles: tuple[Subtitle, ...] = ()  # of lines that begin here
    action: Action = Action()  # of its latent frame, whose frames share that one action between them
    pose: Pose = Pose()  # in this very picture, reckoned from the actions since its shot began
    shot_start_chunk: int = 0


@dataclass(frozen=True, kw_only=True)
class AudioPacket:
    """20 ms of Opus, 48 kHz stereo."""

    index: int
    timestamp: float  # of its first decoded sample
    data: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Packet(_Timed):
    """One frame as an H.264 access unit in Annex B form."""

    key_frame: bool
    data: bytes = field(repr=False)
    audio: tuple[AudioPacket, ...] = field(default=(), repr=False)


def _no_sound() -> "NDArray[np.float32]":
    import numpy as np

    return np.zeros((0, 2), np.float32)


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame(_Timed):
    pixels: "NDArray[np.uint8]" = field(repr=False)  # (row, column, RGB)
    # (sample, channel) at 48 kHz. Each frame's follows on from the last one's.
    sound: "NDArray[np.float32]" = field(default_factory=_no_sound, repr=False)
    sound_timestamp: float = 0.0  # of its first sample

    __eq__ = object.__eq__
    __hash__ = object.__hash__


@dataclass(frozen=True, kw_only=True)
class StateChange:
    state: str  # a session's state, or "reconnecting"
    queue_position: int = 0  # 1 is next
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class ChunkReport:
    chunk: int
    actions: tuple[Action, ...]
    seconds: Mapping[str, float]  # by the fields of the API's ChunkTimings
    late: bool
    revision_count: int = 0  # the times that it was generated again, because the inputs changed while it was shown


@dataclass(frozen=True, kw_only=True)
class FramesSkipped:
    """A real-time reader fell too far behind, and the server left these out for it."""

    frames: range


Event = StateChange | ChunkReport | FramesSkipped | Notice


@dataclass(frozen=True, kw_only=True)
class Token:
    token: str = field(repr=False)
    expire_time: datetime
    scopes: tuple[str, ...] = ()  # all that it has; a spectator's has none


class Thumbnail(bytes):
    """The bytes of a JPEG file, and what they show."""

    width: int
    height: int
    frame: int | None  # None for the start image


@dataclass(frozen=True, kw_only=True)
class Erasure:
    session_count: int  # deleted
    usage_record_count: int  # that lost their labels, and kept their seconds


@dataclass(frozen=True, kw_only=True)
class UsageRecord:
    tenant: str
    session: str
    labels: Mapping[str, str]
    generated_seconds: float
    chunk_count: int
    start_time: datetime
    end_time: datetime


@dataclass(frozen=True, kw_only=True)
class Worker:
    name: str
    stage: str
    model: str
    healthy: bool
    draining: bool
    cordoned: bool
    pool: str
    sessions: tuple[str, ...]
    slot_count: int
    load: float
    cache_pages: int
    reserved_cache_pages: int
    state_count: int
    runtime: Runtime | None = None
    real_time_factor: float = 0.0  # of its stage alone
