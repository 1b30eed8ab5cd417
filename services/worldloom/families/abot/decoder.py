"""Decoding with either of ABot-World's decoders. Nothing of the frames goes back to the denoiser."""

from torch import Tensor

from worldloom.engine.devices import dtype_name
from worldloom.families.base import Decoder, DecoderStream
from worldloom.model.autoencoder import StreamState
from worldloom.model.tiny_decoder import TinyDecoder
from worldloom.model.wan_vae import WanVae
from worldloom.world.settings import Settings


class CausalDecoder(Decoder):
    """Owns the weights that all worlds' streams share."""

    def __init__(self, network: TinyDecoder | WanVae) -> None:
        self._network, self.precision = network, dtype_name(network.dtype)
        self.backend = network.backend if isinstance(network, WanVae) else "tiny"

    def open(self, settings: Settings) -> DecoderStream:
        return CausalStream(self._network)


class CausalStream(DecoderStream):
    """Owns what the decoder remembers of one world's earlier frames."""

    def __init__(self, network: TinyDecoder | WanVae) -> None:
        self._network = network
        self._state: StreamState = {}

    def decode(self, latent: Tensor) -> Tensor:
        return self._network.decode(latent, self._state)
