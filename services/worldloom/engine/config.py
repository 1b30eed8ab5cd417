"""The sizes of one expert."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from worldloom.world.errors import InputError

MASK_CHANNELS = 4
PATCH = 2
COMPRESSOR_HEADS = 8


@dataclass(frozen=True)
class ExpertConfig:
    """The defaults are WorldPlay2's. pocket's fingerprint covers every field, so a new one would orphan its worlds."""

    dim: int = 5120
    ffn_dim: int = 13824
    heads: int = 40
    layers: int = 40
    freq_dim: int = 256
    text_len: int = 512  # rows that cross-attention sees, padding included
    text_dim: int = 4096
    channels: int = 16  # of a latent frame
    eps: float = 1e-6
    compressor_widths: tuple[int, ...] = (64, 64, 128, 256, 256, 512, 512)  # the input layer and six blocks, or ()
    action_widths: tuple[int, ...] = (256, 1024)  # () if the blocks have no layers for actions
    rope_base: float = 10000.0
    # "displacement" is Fast's: two heads, each giving the step from the noisy latent to the clean one.
    predicts: Literal["velocity", "displacement", "clean"] = "velocity"
    fp8_everywhere: ClassVar[bool] = False  # `--precision fp8` covers every block, as `fp8-all` does

    def __post_init__(self) -> None:
        if self.heads < 1 or self.dim % (2 * self.heads):
            raise InputError(f"a width of {self.dim} cannot be cut into {self.heads} heads of even width")
        if self.compressor_widths and self.compressor_widths[-1] % COMPRESSOR_HEADS:
            raise InputError(f"the compressor's width {self.compressor_widths[-1]} is not a multiple of 8")

    @property
    def head_width(self) -> int:
        return self.dim // self.heads

    @property
    def in_channels(self) -> int:
        """The latent, and in a model with a compressor also y: the mask and the encoded image."""
        return 2 * self.channels + MASK_CHANNELS if self.compressor_widths else self.channels
