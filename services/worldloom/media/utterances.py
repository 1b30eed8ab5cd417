"""Finding where speech starts and ends, by its loudness against the background."""

import numpy as np

from worldloom.media.audio_files import SPEECH_RATE, check_shape
from worldloom.media.channels import Downmix

FRAMES_A_SECOND = 50
# These lengths are in frames.
QUIET_TO_END = 30
LONGEST = 30 * FRAMES_A_SECOND
SPLIT_WINDOW = 3 * FRAMES_A_SECOND  # Longer speech is split at the quietest moment of this last stretch.
MIN_LOUD_FRAMES = 4  # A shorter sound is a click.
LONGEST_SYLLABLE = 35
KEPT_WHILE_QUIET = 60
MARGIN = 12  # kept before and after the loud frames
BACKGROUND = 75  # The quietest moment of so many frames is the background. Speech has a gap in any such time.

LOUDER = 10 ** (9 / 10)  # A loud frame has this many times the background's power.
SYLLABLE_DEPTH = 10 ** (6 / 10)
QUIETEST_SPEECH = 10 ** (-62 / 10)  # of full scale, in power
QUIETEST_SOUND = 2**-11  # of full scale, from peak to peak. Less is silence with dither.
BAND_EDGES = (200, 1000, 4000)  # hertz. Hum, rumble and hiss lie outside.


class Utterances:
    """Splits one microphone's stream into utterances.

    It takes interleaved 16-bit little-endian PCM, cut at any byte, and returns float32 mono at 16 kHz.

    It holds the frames that may belong to an utterance, and judges them all anew against the latest background. So
    speech that starts with the first frame is found at its first gap, and a noise that sets in is soon discounted.
    """

    def __init__(self, rate: int, channels: int) -> None:
        check_shape(rate, channels)
        self._rate, self._channels, self._frame_samples = rate, channels, rate // FRAMES_A_SECOND
        self._downmix = Downmix(channels, self._frame_samples)
        self._waiting = b""  # less than a frame
        self._sounded = self._found = False  # whether there has been any sound, and any utterance
        window = np.hanning(self._frame_samples)
        self._window = window / np.sqrt(np.sum(window**2) * self._frame_samples / 2)
        bands = np.digitize(np.fft.rfftfreq(self._frame_samples, 1 / rate), BAND_EDGES)
        self._bands = (bands[:, None] == np.arange(1, len(BAND_EDGES))).astype(float)
        self._frames: list[np.ndarray] = []
        self._powers = np.zeros((0, len(BAND_EDGES) - 1))  # of those frames, by band
        self._recent = self._powers  # likewise, of the frames that tell the background

    @property
    def only_noise(self) -> bool:
        """Whether there has been sound so far, but nothing that could be an utterance."""
        return self._sounded and not self._found

    def feed(self, data: bytes) -> list[np.ndarray]:
        """Take more bytes, and return the utterances that they finish."""
        data = self._waiting + data
        whole = len(data) - len(data) % (2 * self._channels * self._frame_samples)
        self._waiting = data[whole:]
        samples = np.frombuffer(data, "<i2", whole // 2).reshape(-1, self._channels)
        utterances = []
        for frame in self._downmix.mix(samples * 2.0**-15).reshape(-1, self._frame_samples):
            self._sounded = self._sounded or bool(np.ptp(frame) > QUIETEST_SOUND)
            power = np.abs(np.fft.rfft(frame * self._window))[None] ** 2 @ self._bands
            self._frames.append(frame.astype(np.float32))
            self._powers = np.concatenate([self._powers, power])
            self._recent = np.concatenate([self._recent[1 - BACKGROUND :], power])
            loud = self._loud()
            if not len(loud):
                self._frames, self._powers = self._frames[-KEPT_WHILE_QUIET:], self._powers[-KEPT_WHILE_QUIET:]
            elif len(self._frames) > min(loud[-1] + QUIET_TO_END, max(loud[0] - MARGIN, 0) + LONGEST - 1):
                utterances += self._finish()
        return utterances

    def flush(self) -> list[np.ndarray]:
        """Return the utterance under way, if there is one. Feeding can go on afterwards."""
        # It finishes twice, because an utterance that reaches the greatest length leaves its last words behind.
        return self._finish() + self._finish()

    def _finish(self) -> list[np.ndarray]:
        loud, frames, powers = self._loud(), self._frames, self._powers
        start = max(loud[0] - MARGIN, 0) if len(loud) else 0
        end = min(loud[-1] + 1 + MARGIN, start + LONGEST) if len(loud) else len(frames)
        if len(loud) and end == start + LONGEST <= len(frames):
            # The speech goes on, so the cut moves to a gap. A cut in mid-word would lose the word.
            end -= SPLIT_WINDOW - 2 - int(_smoothed(powers[end - SPLIT_WINDOW : end]).sum(1).argmin())
        self._frames, self._powers = frames[end:], powers[end:]
        if len(loud) < MIN_LOUD_FRAMES or _steady(powers[loud[0] : loud[-1] + 1]):
            return []
        self._found = True
        return [_resampled(np.concatenate(frames[start:end]), self._rate)]

    def _loud(self) -> np.ndarray:
        """Return the indices of the held frames that are in the middle of three loud ones."""
        background = _smoothed(self._recent).min(0, initial=np.inf)
        loud = (self._powers > np.maximum(LOUDER * background, QUIETEST_SPEECH)).any(1)
        return np.flatnonzero(loud[:-2] & loud[1:-1] & loud[2:]) + 1


def _smoothed(powers: np.ndarray) -> np.ndarray:
    return (powers[:-2] + powers[1:-1] + powers[2:]) / 3


def _steady(powers: np.ndarray) -> bool:
    """Say whether a sound has no syllables.

    A noise that stops is loud against the quiet after it, but is not speech.
    """
    if len(powers) < LONGEST_SYLLABLE:
        return False
    low, high = np.percentile(_smoothed(powers), [10, 90], axis=0)
    return bool(np.all(high < np.maximum(SYLLABLE_DEPTH * low, QUIETEST_SPEECH)))


def _resampled(samples: np.ndarray, rate: int) -> np.ndarray:
    if rate == SPEECH_RATE:
        return samples
    count = len(samples) * SPEECH_RATE // rate
    return (np.fft.irfft(np.fft.rfft(samples), count) * (count / len(samples))).astype(np.float32)
