"""How long a world lasts and how much of a worker it takes."""

from worldloom.contract.messages import Description
from worldloom.world.clock import VideoFormat
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec

# The share of a worker's time that is handed out. The rest is for compaction, restores and jitter.
UTILISATION = 0.75
MAX_SLOTS = 64
UNMEASURED_SLOTS = 4
TIMEOUT_FACTOR = 10  # a worker counts as hung after this many times the expected wait
# For a denoiser that has not timed itself: generous seconds for four passes over this many pixels of latent frames.
UNMEASURED_SECONDS, UNMEASURED_VOLUME = 6.0, 4 * 448 * 832


def chunk_limit(settings: Settings, *caps: float | None) -> int | None:
    """The chunks after which a world is finished, given limits on its seconds of video."""
    seconds = min((cap for cap in caps if cap is not None), default=None)
    return None if seconds is None else settings.chunks_in(seconds)


def worker_slots(model: ModelSpec, chunk_seconds: float) -> int:
    """How many default worlds a worker keeps in real time. It gets at least one, however slow it is."""
    if not chunk_seconds:
        return UNMEASURED_SLOTS
    share = chunk_seconds / model.default.defaults.chunk_seconds
    return max(1, min(MAX_SLOTS, int(UTILISATION / share)))


def relative_work(model: ModelSpec, settings: Settings, denoising: bool) -> float:
    """A rough ratio of the time that a chunk takes to the time that one with default settings does."""

    def attended(of: Settings) -> int:
        return model.cost(of).cache_tokens(of) + model.cost(of).chunk_tokens(of)

    default = model.default.defaults
    ratio = _volume(settings) / _volume(default)
    if denoising:  # with a full default memory, attention is about half of the work
        ratio *= _passes(settings) / _passes(default) * (1 + attended(settings) / attended(default)) / 2
    return ratio


def expected_seconds(description: Description, settings: Settings, denoising: bool) -> float:
    """A worker's time over one chunk, erring on the long side."""
    if denoising and not description.chunk_seconds:
        return UNMEASURED_SECONDS * max(1, _volume(settings) / UNMEASURED_VOLUME) * max(1, _passes(settings) / 4)
    return description.chunk_seconds * max(1, relative_work(description.model, settings, denoising))


def time_share(description: Description, settings: Settings, video: VideoFormat, denoising: bool) -> float:
    """The seconds that a worker needs for a second of one world's video, or 0 if it has not been timed."""
    if not description.chunk_seconds:
        return 0.0
    seconds = description.chunk_seconds * relative_work(description.model, settings, denoising)
    return seconds / settings.chunk_seconds + delivery_share(description, settings, video)


def default_time_share(description: Description) -> float:
    """`time_share` for the settings that the worker timed itself on."""
    return description.chunk_seconds / description.model.default.defaults.chunk_seconds


def slots_needed(model: ModelSpec, settings: Settings, denoising: bool, worker_has: int, delivering: float = 0) -> int:
    """The slots that one world takes. One that needs more than a whole worker gets all of it, and runs slow."""
    pace = model.default.defaults.chunk_seconds / settings.chunk_seconds
    slots = relative_work(model, settings, denoising) * pace + delivering / UTILISATION * worker_has
    return max(1, min(worker_has, round(slots)))


def delivery_share(description: Description, settings: Settings, video: VideoFormat) -> float:
    """The share of a decoder's time that goes to pixels beyond the generated ones."""
    extra = video.width * video.height * video.fps - settings.width * settings.height * settings.fps
    return max(0, extra) / 1e6 * description.megapixel_seconds


def _volume(settings: Settings) -> int:
    return settings.chunk_length * settings.height * settings.width


def _passes(settings: Settings) -> int:
    return settings.steps * (2 if settings.guided else 1)
