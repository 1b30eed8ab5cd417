"""Mixing channels down to mono without letting them cancel, as a miswired microphone's or a widened stereo's would."""

import numpy as np

MIN_CORRELATION = 0.5  # Two channels whose correlation is beyond this, either way, carry the same sound.
DECAY = 0.7  # the weight of the past in that correlation, from one block to the next


class Downmix:
    """Averages the channels, after inverting those that oppose the loudest. It keeps their signs between blocks."""

    def __init__(self, channels: int, block: int) -> None:
        """`block` is the number of samples for which a sign is chosen. About 20 ms suits speech."""
        self._block = block
        self._signs = np.ones(channels, np.float32)
        self._covariance = np.zeros((channels, channels))

    def mix(self, samples: np.ndarray) -> np.ndarray:
        """Mix samples of shape (n, channels) to shape (n,)."""
        if samples.shape[1] == 1 or not len(samples):
            return samples[:, 0]
        return np.concatenate([self._mix(samples[at : at + self._block]) for at in range(0, len(samples), self._block)])

    def _mix(self, block: np.ndarray) -> np.ndarray:
        # Differences leave out an offset or a hum, which the channels can share while their speech is opposed.
        changes = np.diff(block, axis=0).astype(float)
        self._covariance = DECAY * self._covariance + changes.T @ changes
        powers = self._covariance.diagonal()
        loudest = powers.argmax()
        shared = self._covariance[loudest]
        alike = shared**2 > MIN_CORRELATION**2 * powers * powers[loudest]
        before, self._signs = self._signs, np.where(alike, self._signs[loudest] * np.sign(shared), self._signs)
        # A sign changes over the whole block, so that it makes no click.
        return (block * np.linspace(before, self._signs, len(block), dtype=np.float32)).mean(1)
