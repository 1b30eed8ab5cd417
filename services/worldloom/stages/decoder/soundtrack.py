"""One world's sound, as Opus packets. Only the codec has state, so a stream that starts anywhere sounds the same."""

import functools
import logging
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray

from worldloom.contract.messages import Soundscape
from worldloom.media.opus import PRE_ROLL, OpusEncoder, decode_voice
from worldloom.model.sound import REACH, SOUNDS, Cue, SoundModel
from worldloom.world.clock import PACKET_SAMPLES, SAMPLE_RATE
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings
from worldloom.world.story import FADE_SECONDS, Line

log = logging.getLogger(__name__)

DUCKING = 0.5  # how far other sounds drop while a line is spoken
DUCKING_SECONDS = 0.04


class Soundtrack:
    """Owns one world's Opus encoder, and the packets that wait for their frames."""

    def __init__(self, model: SoundModel, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._encoder = OpusEncoder(0)
        self._position = 0  # the next sample to encode
        self._next_packet = 0  # that a frame should ask for
        self._packets: dict[int, bytes] = {}
        self._preparing: Future[None] | None = None

    def start(self, scape: Soundscape, latent_frames: int, first_packet: int) -> None:
        """Begin to `prepare` on another thread. Sound needs no picture, so it is made while the picture is decoded."""
        self._preparing = _thread(torch.get_num_threads()).submit(self.prepare, scape, latent_frames, first_packet)

    def prepare(self, scape: Soundscape, latent_frames: int, first_packet: int) -> None:
        """Make the packets from this one to the end of the world's first so many latent frames."""
        settings = self._settings
        if first_packet != self._next_packet:
            self._position = max(0, first_packet * PACKET_SAMPLES - PRE_ROLL)
            self._encoder, self._packets = OpusEncoder(self._position), {}
        start, self._position = self._position, settings.geometry.frames(latent_frames) * SAMPLE_RATE // settings.fps
        levels = [(*ambience, *[0.0] * len(SOUNDS))[: len(SOUNDS)] for ambience in scape.ambience]
        cues = [Cue(action, levels[index // settings.chunk_length]) for index, action in enumerate(scape.actions)]
        first_cue = scape.first_chunk * settings.chunk_length
        # The soundscape goes back far enough for the shortest latent frames, which is more than most worlds need.
        heard_from = settings.geometry.latent_of((start - PACKET_SAMPLES) * settings.fps // SAMPLE_RATE) - REACH
        cues, first_cue = cues[max(0, heard_from - first_cue) :], max(first_cue, heard_from)
        samples = self._model.render(
            cues, first_cue, start, self._position, settings.fps, settings.seed, settings.geometry
        )
        encoded = self._encoder.encode(with_voices(samples, start, scape.lines))
        self._packets |= {index: data for index, data in encoded if index >= first_packet}

    def take(self, packets: range) -> tuple[bytes, ...]:
        if self._preparing:
            self._preparing.result()
        self._next_packet = packets.stop
        return tuple(self._packets.pop(index) for index in packets)


def with_voices(samples: NDArray[np.float32], start: int, lines: tuple[Line, ...]) -> NDArray[np.float32]:
    """`samples` are (2, time), from the world's sample `start`."""
    for line in lines:
        if len(voice := _voice(line.voice)):
            offsets = np.arange(samples.shape[1]) + (start - round(line.start * SAMPLE_RATE))
            seconds = offsets / SAMPLE_RATE
            fade = np.clip((line.duration - seconds) / FADE_SECONDS, 0, 1) * (offsets >= 0) * (offsets < len(voice))
            ducked = np.clip(np.minimum(seconds, line.duration - seconds) / DUCKING_SECONDS, 0, 1)
            samples = samples * (1 - DUCKING * ducked) + fade * voice.take(offsets, mode="clip")
    return np.clip(samples, -1, 1).astype(np.float32)


@functools.cache
def _thread(torch_threads: int) -> ThreadPoolExecutor:
    """The thread that makes all worlds' sound. torch keeps its settings for each thread, so it gets the stage's."""

    def set_up() -> None:
        torch.get_num_threads()  # A thread's first use of torch resets its count, so that comes first.
        torch.set_num_threads(torch_threads)
        torch.set_flush_denormal(True)

    return ThreadPoolExecutor(1, "sound", set_up)


@functools.lru_cache(maxsize=64)
def _voice(data: bytes) -> NDArray[np.float32]:
    try:
        return decode_voice(data) if data else np.zeros(0, np.float32)
    except InputError as error:  # It came from a world file, and must not keep that world from playing.
        log.warning("a line is left out of the sound: %s", error)
        return np.zeros(0, np.float32)
