"""The requests of a made-up world, to warm a denoiser up or to time it."""

from collections.abc import Callable

import msgspec
import torch

from worldloom.contract.messages import Conditioning, Generate, OpenDenoiser, Record, Remember, Tensor
from worldloom.families.base import Family, Shape
from worldloom.stages.base import WARM_UP_SESSION
from worldloom.stages.tensors import pack
from worldloom.world.action import Action
from worldloom.world.settings import Settings

TEXT_ROWS = 40  # a usual prompt


class Rehearsal:
    """An idle world whose tensors have the family's shapes, and are made by `fill`. A free size is at most `rows`."""

    def __init__(
        self, family: Family, settings: Settings, fill: Callable[..., torch.Tensor] = torch.zeros, rows: int = TEXT_ROWS
    ) -> None:
        def made(shape: Shape) -> Tensor:
            return pack(fill([size[:rows][-1] if isinstance(size, range) else size for size in shape]))

        self._family, self._settings, shapes = family, settings, family.shapes(settings)
        self._actions = (Action(),) * settings.chunk_length
        self._text, self._image = made(shapes.text), Conditioning(tuple(map(made, shapes.image)))
        self._latents, self._feedback = made(shapes.latents), made(shapes.feedback) if shapes.feedback else None
        self.open = OpenDenoiser(WARM_UP_SESSION, 0, settings, self._text if settings.guided else None)

    def generate(self, chunk: int) -> Generate:
        return Generate(WARM_UP_SESSION, 0, chunk, self._actions, self._image, self._text)

    def remember(self, chunks: range, memory: bytes | None = None) -> Remember:
        """Without a `memory` from Generate, the family must know its memory at rest."""
        parts = (self._actions, self._latents, self._feedback, None, self._image, self._text)
        memory = memory or msgspec.msgpack.encode(self._family.memory_at_rest(self._settings, chunks[-1]))
        return Remember(WARM_UP_SESSION, 0, tuple(Record(chunk, *parts) for chunk in chunks), memory)
