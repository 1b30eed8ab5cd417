"""Decodes users' recordings to mono samples."""

import io
import itertools
from collections.abc import Iterator

import av
import numpy as np

from worldloom.inputs.limits import MAX_RECORDING_BYTES
from worldloom.media.channels import Downmix
from worldloom.world.errors import InputError

SPEECH_RATE = 16_000
MAX_SECONDS, MAX_BYTES = 60, MAX_RECORDING_BYTES
MIN_RATE, MAX_RATE, MAX_CHANNELS = 4_000, 384_000, 8
# FFmpeg also reads playlists and scripts, which name other files and URLs. Those formats are left out, and since no
# protocol is called "none", nothing else can be opened either.
_OPTIONS = {"format_whitelist": "wav,ogg,matroska,mp3,mov,flac,aac", "protocol_whitelist": "none"}
_CURE = "send WAV, Ogg or WebM Opus, MP3, M4A or FLAC"
_SLACK_SECONDS = 0.2  # Encoders pad a recording.
_MAX_DAMAGED_PACKETS = 10
_LOUDEST = 1000  # A damaged file of floats can hold numbers whose sum overflows.


def decode_audio(data: bytes, rate: int = SPEECH_RATE) -> np.ndarray:
    """Return the file's first sound track as float32 mono."""
    if not data:
        raise InputError(f"the audio is empty; {_CURE}")
    if len(data) > MAX_BYTES:
        raise InputError(f"the audio has {len(data):,} bytes and the limit is {MAX_BYTES // 2**20} MiB; shorten it")
    try:
        file = av.open(io.BytesIO(data), "r", container_options=_OPTIONS, metadata_errors="replace")
    except (av.FFmpegError, ValueError, OverflowError) as error:
        raise InputError(f"the audio is damaged or in an unknown format; {_CURE}") from error
    with file:
        pieces, count = [], 0
        for frame in _resampled(_frames(file), rate):
            pieces.append(np.nan_to_num(frame.to_ndarray().reshape(frame.samples, -1)).clip(-_LOUDEST, _LOUDEST))
            count += frame.samples
            # The length is counted while decoding, because streamed recordings state no length, or a wrong one.
            if count > (MAX_SECONDS + _SLACK_SECONDS) * rate:
                raise InputError(f"the audio is longer than the limit of {MAX_SECONDS} s; shorten it")
    if not count:
        raise InputError("the audio holds no samples; it may be cut short or damaged")
    runs = itertools.groupby(pieces, lambda piece: piece.shape[1])
    mixed = [Downmix(channels, rate // 50).mix(np.concatenate(list(run))) for channels, run in runs]
    return np.concatenate(mixed).clip(-1, 1)


def check_shape(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(f"the sample rate must be from {MIN_RATE:,} to {MAX_RATE:,} Hz, not {rate:,}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise InputError(f"the audio must have from 1 to {MAX_CHANNELS} channels, not {channels}")


def _frames(file: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    if not file.streams.audio:
        raise InputError(f"the file has no sound track; {_CURE}")
    stream = file.streams.audio[0]
    if stream.codec_context is None:
        raise InputError(f"the audio's codec is unknown; {_CURE}")
    damaged = 0
    try:
        for packet in file.demux(stream):
            try:
                yield from packet.decode()
            except av.InvalidDataError:  # A tag in mid-file, or the last packet of a recording that was cut off.
                damaged += 1
                if damaged > _MAX_DAMAGED_PACKETS:
                    raise
    except av.FFmpegError as error:
        raise InputError(f"the audio is damaged ({error.strerror}); record or copy it again") from error


def _resampled(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[av.AudioFrame]:
    """Resample each run of like frames by itself, because files that were joined change their rate or channels."""
    for (source_rate, channels, *_), run in itertools.groupby(frames, _shape):
        check_shape(source_rate, channels)
        resampler = av.AudioResampler("flt", rate=rate)
        for frame in run:
            frame.pts = None
            yield from resampler.resample(frame)
        yield from resampler.resample(None)


def _shape(frame: av.AudioFrame) -> tuple[int, int, str, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.layout.name, frame.format.name
