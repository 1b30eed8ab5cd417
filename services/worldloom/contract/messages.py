"""Requests and replies. A stage answers each request with a stream of zero or more replies.

A world's way through the stages:

    encoder   EncodeText -> Text                     on each new prompt
    encoder   EncodeImage -> Conditioning ...        once for each shot
    denoiser  OpenDenoiser;  decoder  OpenDecoder    once, and again to restore; the denoiser also for each shot
    denoiser  Generate -> Latents                    then these three for each chunk
    decoder   Decode -> Frames ..., LowRes
    denoiser  Remember -> Features
"""

from typing import Literal

import msgspec

from worldloom.contract.tasks import Ability, Outcome, StoryTask
from worldloom.world.action import Action
from worldloom.world.clock import VideoFormat
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec
from worldloom.world.story import Line

SOUND_REACH = 24  # latent frames before a chunk that its sound can depend on

Fit = Literal["stretch", "crop"]
# "float" is for checking numbers: each packet is one frame as float32 (3, height, width) in [-1, 1].
Codec = Literal["h264", "h264_lossless", "float"]


class Message(msgspec.Struct, tag=True, frozen=True):
    """Fields travel by name. A router and its stages must be of one release."""


class Tensor(msgspec.Struct, frozen=True):
    """Opaque to the router."""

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
    model: ModelSpec
    # Seconds that this stage took over one chunk at warm-up, with default settings and a full memory. 0 if unknown.
    # A denoiser's include the chunk's share of compaction.
    chunk_seconds: float = 0.0
    cache_pages: int = 0  # the denoiser's pool, which its worlds share: see world.memory.cache_pages
    megapixel_seconds: float = 0.0  # that the decoder took to scale and encode a million delivered pixels
    runtime: StageRuntime | None = None


class KeepAlive(Message, frozen=True):
    """Any stage: do not expire these sessions yet. Answered with a Status, so it is also the health probe."""

    sessions: tuple[str, ...] = ()


class Status(Message, frozen=True):
    sessions: tuple[str, ...]  # those whose state the stage holds
    abilities: dict[str, Ability] = {}
    voices: tuple[str, ...] = ()


class Close(Message, frozen=True):
    """Any stage: free the session's state, if there is any."""

    session: str
    epoch: int


class EncodeText(Message, frozen=True):
    text: str
    rebuilt_tokenizer: bool = False  # for a world that began in revision 0: see world.prompt.CURRENT_REVISION


class Text(Message, frozen=True):
    embedding: Tensor


class CountTokens(Message, frozen=True):
    words: tuple[str, ...]
    rebuilt_tokenizer: bool = False  # as in EncodeText


class TokenCounts(Message, frozen=True):
    counts: tuple[int, ...]


class ReadAmbience(Message, frozen=True):
    text: str
    before: tuple[float, ...]  # the last chunk's, or ()


class Ambience(Message, frozen=True):
    levels: tuple[float, ...]


class StartTask(Message, frozen=True):
    """It is dropped unless it is polled every few seconds."""

    id: str
    errand: StoryTask


class PollTask(Message, frozen=True):
    """Answered with an TaskState, or with the errand's own failure."""

    id: str


class TaskState(Message, frozen=True):
    outcome: Outcome | None = None  # once it is done
    loading: str = ""  # the model that it waits for
    done_bytes: int = 0  # of that model's download
    total_bytes: int = 0


class EncodeImage(Message, frozen=True):
    """Answered with one Conditioning for each latent frame from 0. The last one stands for all later frames."""

    image: bytes  # a JPEG, PNG or WebP file
    fit: Fit
    height: int
    width: int
    may_defer: bool = False  # a large image may be answered with Fitting instead
    ticket: str = ""  # from Fitting, in place of the image


class Fitting(Message, frozen=True):
    """The image is still being decoded and resized. Ask again with this ticket."""

    ticket: str


class Conditioning(Message, frozen=True):
    y: Tensor
    y_low: Tensor  # the low-resolution stream runs at half rate: chunk c uses frames from c * chunk_length / 2


class OpenDenoiser(Message, frozen=True):
    """Start from an empty memory, in place of any state of the same or an earlier epoch."""

    session: str
    epoch: int
    settings: Settings
    negative_text: Tensor | None = None  # needed when settings.guided


class Generate(Message, frozen=True):
    """Denoise the chunk that follows the remembered ones. Answered with Latents."""

    session: str
    epoch: int
    chunk: int
    actions: tuple[Action, ...]  # one for each latent frame
    y: tuple[Tensor, ...]  # the chunk's frames; the last one given repeats to the chunk's end. () is as last time
    text: Tensor | None = None  # None keeps the prompt that the stage was given last
    noise: Tensor | None = None  # (draws, channels, frames, h, w), in place of noise from the seed


class Latents(Message, frozen=True):
    latents: Tensor


class Record(msgspec.Struct, frozen=True):
    """All that memory needs of one finished chunk."""

    chunk: int
    actions: tuple[Action, ...]
    low_res: Tensor
    y: tuple[Tensor, ...]  # as in Generate; only read with `latents`
    y_low: tuple[Tensor, ...]  # likewise, for the chunk's chunk_length / 2 low-resolution frames
    # A restore may leave the latents out of a record with features, but for those of world.memory.latents_needed.
    latents: Tensor | None = None
    features: Tensor | None = None  # from an earlier Remember; computed if None
    text: Tensor | None = None  # as in Generate
    as_generated: bool = False  # the latents and y are those of this state's last Generate, and are not sent


class Remember(Message, frozen=True):
    """Take finished chunks, in rising order: the latest while playing, or all that a restore needs.

    Answered with one Features for each record that came without them. The next Generate follows the last record.
    """

    session: str
    epoch: int
    records: tuple[Record, ...]
    keep: tuple[int, ...] | None = None  # the chunks that memory holds afterwards; None keeps every one
    # Build these in spare pages, so that a later `keep` that starts with them is quick. It never changes a result.
    prepare: tuple[int, ...] = ()
    more: bool = False  # further records follow, so only store these: a long restore comes in several messages


class Features(Message, frozen=True):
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
    """Answered with Frames as each latent frame is decoded, then LowRes."""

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


class EncodedFrame(msgspec.Struct, frozen=True):
    """One delivered frame. H.264 is an Annex B access unit, with SPS and PPS before every key frame."""

    frame: int  # counted from the world's start
    key_frame: bool
    data: bytes
    sound: tuple[bytes, ...] = ()  # Opus: see FrameClock.sound_packets


class Frames(Message, frozen=True):
    latent_frame: int  # counted from the world's start
    packets: tuple[EncodedFrame, ...]


class LowRes(Message, frozen=True):
    latents: Tensor


Request = (
    Describe
    | KeepAlive
    | Close
    | EncodeText
    | CountTokens
    | ReadAmbience
    | StartTask
    | PollTask
    | EncodeImage
    | OpenDenoiser
    | Generate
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
    | Ambience
    | TaskState
    | Conditioning
    | Latents
    | Features
    | Frames
    | LowRes
)
