"""Requests and replies. A stage answers each request with a stream of zero or more replies.

A world's way through the stages:

    encoder   EncodeText -> Text                     on each new prompt
    encoder   EncodeImage -> Conditioning ...        once for each shot
    denoiser  OpenDenoiser;  decoder  OpenDecoder    once, and again to restore; the denoiser also for each shot
    denoiser  Generate -> Latents                    then these three for each chunk
    decoder   Decode -> Frames ..., Feedback         Feedback only if the model's spec has decoder_feedback
    denoiser  Remember -> Features                   without feedback, beside Decode

A chunk that is steered is decoded one latent frame at a time, and a further Generate may revise it before each.

The router stores tensors and memories and hands them back. Only the model's family knows what is in them.
"""

from typing import Literal

import msgspec

from worldloom.contract.tasks import Ability, Outcome, StoryTask
from worldloom.world.action import Action
from worldloom.world.clock import VideoFormat
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec
from worldloom.world.story import Line

# Latent frames before a chunk that its sound can depend on, for any geometry. The sound model looks back by 16, and a
# stream's Opus encoder starts up to 0.12 s early, which is 15 more if each is one frame at 120 frames a second.
SOUND_REACH = 32

Fit = Literal["stretch", "crop"]
# "float" is for checking numbers: each packet is one frame as float32 (3, height, width) in [-1, 1].
Codec = Literal["h264", "h264_lossless", "float"]


class Message(msgspec.Struct, tag=True, frozen=True):
    """Fields travel by name. A router and its stages must be of one release."""


class Tensor(msgspec.Struct, frozen=True):
    """A tensor as bytes, which the router never looks into."""

    dtype: Literal["float32", "bfloat16"]
    shape: tuple[int, ...]
    data: bytes


class Describe(Message, frozen=True):
    """Any stage. Answered with a Description."""


class StageRuntime(msgspec.Struct, frozen=True):
    """What a stage really computes with, once it has resolved `auto` and taken any fallback."""

    device: str
    rank_count: int
    backend: str
    precision: str
    attention: str = ""  # only a denoiser has one


class Description(Message, frozen=True):
    """The model that a stage serves, and what the stage measured about itself."""

    model: ModelSpec
    # Seconds that this stage took over one chunk at warm-up, with default settings and a full memory. 0 if unknown.
    # A denoiser's include the chunk's share of compaction.
    chunk_seconds: float = 0.0
    cache_pages: int = 0  # the denoiser's pool, which its worlds share: see Cost.cache_pages
    megapixel_seconds: float = 0.0  # that the decoder took to scale and encode a million delivered pixels
    runtime: StageRuntime | None = None


class KeepAlive(Message, frozen=True):
    """Any stage: do not expire these sessions yet. Answered with a Status, so it is also the health probe."""

    sessions: tuple[str, ...] = ()


class Status(Message, frozen=True):
    """The sessions that a stage holds, and the story tasks that it can do."""

    sessions: tuple[str, ...]  # those whose state the stage holds
    abilities: dict[str, Ability] = {}
    voices: tuple[str, ...] = ()


class Close(Message, frozen=True):
    """Any stage: free the session's state, if there is any."""

    session: str
    epoch: int


class EncodeText(Message, frozen=True):
    """Encode a prompt. The encoder answers with a Text."""

    text: str
    rebuilt_tokenizer: bool = False  # for a world that began in revision 0: see world.prompt.CURRENT_REVISION


class Text(Message, frozen=True):
    """A prompt as the denoiser reads it."""

    embedding: Tensor


class CountTokens(Message, frozen=True):
    """Count the tokens of each word, so that a long prompt can be shortened. The encoder answers with TokenCounts."""

    words: tuple[str, ...]
    rebuilt_tokenizer: bool = False  # as in EncodeText


class TokenCounts(Message, frozen=True):
    """The number of tokens in each word that was asked about."""

    counts: tuple[int, ...]


class ReadWeather(Message, frozen=True):
    """Find which weather each text names. The encoder answers with WeatherNames."""

    texts: tuple[str, ...]


class SeeWeather(Message, frozen=True):
    """Find the weather in one latent frame of a chunk. The encoder answers with WeatherNames."""

    settings: Settings
    latents: Tensor
    last: bool  # the chunk's last latent frame, or else its first


class WeatherNames(Message, frozen=True):
    """The weather of each text or frame that was asked about. It is empty where none was found."""

    names: tuple[str, ...]


class ReadAmbience(Message, frozen=True):
    """Find which sounds a prompt calls for. The encoder answers with an Ambience."""

    text: str
    before: tuple[float, ...]  # those whose weather stays unless the text names another, or ()


class Ambience(Message, frozen=True):
    """A level for each of the sound model's sounds."""

    levels: tuple[float, ...]


class StartTask(Message, frozen=True):
    """Start a story task in the encoder. It is dropped unless it is polled every few seconds."""

    id: str
    task: StoryTask


class PollTask(Message, frozen=True):
    """Ask about a story task. The encoder answers with a TaskState, or with the task's own failure."""

    id: str


class TaskState(Message, frozen=True):
    """How far a story task has come."""

    outcome: Outcome | None = None  # once it is done
    loading: str = ""  # the model that it waits for
    done_bytes: int = 0  # of that model's download
    total_bytes: int = 0


class EncodeImage(Message, frozen=True):
    """Answered with one Conditioning for each chunk from 0. The last one stands for all later chunks."""

    image: bytes  # a JPEG, PNG or WebP file, alone or with references: see inputs.shots
    fit: Fit
    settings: Settings
    may_defer: bool = False  # a large image may be answered with Fitting instead
    ticket: str = ""  # from Fitting, in place of the image


class Fitting(Message, frozen=True):
    """The image is still being decoded and resized. Ask again with this ticket."""

    ticket: str


class Conditioning(Message, frozen=True):
    """What the denoiser needs of a shot's image for one chunk."""

    tensors: tuple[Tensor, ...]


class OpenDenoiser(Message, frozen=True):
    """Start from an empty memory, in place of any state of the same or an earlier epoch."""

    session: str
    epoch: int
    settings: Settings
    negative_text: Tensor | None = None  # needed when settings.guided
    endless: bool = False  # the world has the pages to outlast its memory budget: see Cost.cache_pages


class Generate(Message, frozen=True):
    """Denoise the chunk that follows the remembered ones. Answered with Latents."""

    session: str
    epoch: int
    chunk: int
    actions: tuple[Action, ...]  # one for each latent frame
    image: Conditioning | None = None  # None keeps the one that the stage was given last
    text: Tensor | None = None  # likewise
    noise: Tensor | None = None  # in place of noise from the seed, to check results against reference vectors
    shown: int = 0  # Revise the chunk that was generated last, and keep so many of its first latent frames.


class Latents(Message, frozen=True):
    """A new chunk. The router commits both parts."""

    latents: Tensor  # (channel, latent frame, row, column)
    memory: bytes  # MessagePack: the family's account of what the world remembers once this chunk is finished


class PlanRestore(Message, frozen=True):
    """Any stage, with no session. Answered with a RestorePlan, or refused if the memory cannot follow that chunk."""

    settings: Settings
    chunk: int
    memory: bytes


class RestorePlan(Message, frozen=True):
    """The records that a denoiser needs to go on after a chunk."""

    chunks: tuple[int, ...]  # rising, and ending with that chunk
    with_latents: tuple[int, ...]  # those of them whose latents it needs too
    # If a record's features are lost, they are made again from its latents and those of so many chunks before it.
    feature_reach: int = 0


class Record(msgspec.Struct, frozen=True):
    """All that a denoiser is told of one finished chunk."""

    chunk: int
    actions: tuple[Action, ...]
    latents: Tensor | None = None  # see RestorePlan
    feedback: Tensor | None = None
    features: Tensor | None = None  # from an earlier Remember
    image: Conditioning | None = None  # as in Generate
    text: Tensor | None = None  # likewise
    as_generated: bool = False  # the latents are those of this state's last Generate, and are not sent


class Remember(Message, frozen=True):
    """Take finished chunks, in rising order: the latest while playing, or all that a restore needs.

    Answered with Features for each record that came without them, if the model has any. The next Generate follows
    the last record.
    """

    session: str
    epoch: int
    records: tuple[Record, ...]
    memory: bytes | None  # that of the last record, or None if more follow: a long restore comes in several messages


class Features(Message, frozen=True):
    """What the denoiser worked out from a record. It is stored, to spare a restore that work."""

    chunk: int
    features: Tensor


class OpenDecoder(Message, frozen=True):
    """Start a stream, in place of any state of the same or an earlier epoch."""

    session: str
    epoch: int
    settings: Settings
    codec: Codec
    chunk: int = 0  # the first to be decoded. Results are exact from 0, or after ModelSpec.replay_chunks more
    delivery: VideoFormat = VideoFormat()


class Soundscape(msgspec.Struct, frozen=True):
    """What can be heard in a chunk. It goes back by SOUND_REACH, or to the world's start."""

    first_chunk: int
    actions: tuple[Action, ...]  # of each latent frame from there
    ambience: tuple[tuple[float, ...], ...]  # of each chunk
    lines: tuple[Line, ...]


class Decode(Message, frozen=True):
    """Answered with Frames as each latent frame is decoded, and at the chunk's end with any Feedback.

    The Feedback may come before the last Frames, which are still being encoded.
    """

    session: str
    epoch: int
    chunk: int
    latents: Tensor
    key_frame: bool = False  # make the first frame sent one; the first of a stream always is
    bitrate: int | None = None  # bits a second for "h264" from here on; None keeps the last, at first a default
    replay: bool = False  # only bring the stream's state forward: no replies
    first_frame: int = 0  # send no delivered frame before this one, counted from the world's start
    cut: bool = False  # a new shot starts here. Its image is shown for a whole latent frame
    sound: Soundscape | None = None
    # Decode only these latent frames of the chunk. Its parts come in order, and the later latents may yet change.
    start: int = 0
    stop: int | None = None  # None is the chunk's end


class EncodedFrame(msgspec.Struct, frozen=True):
    """One delivered frame. H.264 is an Annex B access unit, with SPS and PPS before every key frame."""

    frame: int  # counted from the world's start
    key_frame: bool
    data: bytes
    sound: tuple[bytes, ...] = ()  # Opus: see FrameClock.sound_packets


class Frames(Message, frozen=True):
    """The delivered frames that one latent frame gives."""

    latent_frame: int  # counted from the world's start
    packets: tuple[EncodedFrame, ...]


class Feedback(Message, frozen=True):
    """What the denoiser needs of a chunk's decoded frames."""

    feedback: Tensor


Request = (
    Describe
    | KeepAlive
    | Close
    | EncodeText
    | CountTokens
    | ReadWeather
    | SeeWeather
    | ReadAmbience
    | StartTask
    | PollTask
    | EncodeImage
    | OpenDenoiser
    | Generate
    | PlanRestore
    | Remember
    | OpenDecoder
    | Decode
)
Reply = (
    Description
    | Status
    | Text
    | Fitting
    | TokenCounts
    | WeatherNames
    | Ambience
    | TaskState
    | Conditioning
    | Latents
    | RestorePlan
    | Features
    | Frames
    | Feedback
)
