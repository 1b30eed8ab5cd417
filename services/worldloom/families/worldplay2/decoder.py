"""Decoding latents, and encoding the frames again at a quarter of their size for the memory."""

import torch
from torch import Tensor

from worldloom.engine.devices import dtype_name
from worldloom.engine.parallel.ranks import Ranks
from worldloom.families.base import Decoder, DecoderStream
from worldloom.model.autoencoder import Autoencoder, StreamState
from worldloom.model.pictures import quarter
from worldloom.world.settings import Settings


class FeedbackDecoder(Decoder):
    """Owns the autoencoder that all worlds' streams share."""

    def __init__(self, autoencoder: Autoencoder) -> None:
        self.autoencoder, self.backend, self.precision = autoencoder, autoencoder.backend, dtype_name(autoencoder.dtype)

    def open(self, settings: Settings) -> DecoderStream:
        return FeedbackStream(self.autoencoder)


class FeedbackStream(DecoderStream):
    """Owns the states of one world's decoder and of its low-resolution encoder."""

    def __init__(self, autoencoder: Autoencoder) -> None:
        self._autoencoder, self._first = autoencoder, True
        self._decoder: StreamState = {}
        self._encoder: StreamState = {}
        self._small: list[Tensor] = []
        self._feeds_back = Ranks.current().rank == 0  # The other ranks only decode their rows.

    def decode(self, latent: Tensor) -> Tensor:
        frames = self._autoencoder.decode(latent, self._decoder)
        if self._feeds_back:
            self._small.append(quarter(frames))
        return frames

    def feedback(self) -> Tensor:
        """The low-resolution latents of every second frame."""
        low_res = self._autoencoder.encode_chunk(torch.cat(self._small, 1)[:, ::2], self._encoder, self._first)
        self._small, self._first = [], False
        return low_res
