"""The requests of a world of zeros, to warm a denoiser up or to time it."""

import torch

from worldloom.contract.messages import Generate, OpenDenoiser, Record, Remember, Tensor
from worldloom.engine.config import MASK_CHANNELS, ExpertConfig
from worldloom.model.autoencoder import PIXELS_PER_LATENT
from worldloom.stages.base import WARM_UP_SESSION
from worldloom.stages.tensors import pack
from worldloom.world.action import Action
from worldloom.world.settings import Settings

TEXT_ROWS = 40  # a usual prompt


class Rehearsal:
    def __init__(self, config: ExpertConfig, settings: Settings) -> None:
        def zeros(channels: int, frames: int, scale: int) -> Tensor:
            return pack(torch.zeros(channels, frames, settings.height // scale, settings.width // scale))

        length, full, low = settings.chunk_length, PIXELS_PER_LATENT, 4 * PIXELS_PER_LATENT
        self.open = OpenDenoiser(WARM_UP_SESSION, 0, settings)
        self._actions = (Action(),) * length
        self._text = pack(torch.zeros(min(TEXT_ROWS, config.text_len), config.text_dim))
        self._y, self._y_low = ((zeros(MASK_CHANNELS + config.channels, 1, scale),) for scale in (full, low))
        self._latents, self._low_res = zeros(config.channels, length, full), zeros(config.channels, length // 2, low)

    def generate(self, chunk: int) -> Generate:
        return Generate(WARM_UP_SESSION, 0, chunk, self._actions, self._y, self._text)

    def remember(self, chunks: range, prepared: int = 0) -> Remember:
        """It also builds the first `prepared` chunks of the next cache, as a world does before it compacts."""
        parts = (self._actions, self._low_res, self._y, self._y_low, self._latents, None, self._text)
        records = tuple(Record(chunk, *parts) for chunk in chunks)
        return Remember(WARM_UP_SESSION, 0, records, prepare=tuple(range(prepared)))
