"""Drawing with smooth edges."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from worldloom_training.palettes import Colour

OVERSAMPLING = 4


class Canvas:
    """Coordinates are in pixels of the result. A canvas that wraps repeats each shape beyond its edges."""

    def __init__(self, width: int, height: int, wraps: bool = False) -> None:
        self._image = Image.new("RGBA", (width * OVERSAMPLING, height * OVERSAMPLING))
        self._draw = ImageDraw.Draw(self._image)
        turns = (-1, 0, 1) if wraps else (0,)
        self._offsets = [(across * width, down * height) for across in turns for down in turns]

    def polygon(self, colour: Colour, *points: tuple[float, float]) -> None:
        for dx, dy in self._offsets:
            self._draw.polygon([((x + dx) * OVERSAMPLING, (y + dy) * OVERSAMPLING) for x, y in points], colour)

    def box(self, colour: Colour, left: float, top: float, right: float, bottom: float) -> None:
        self.polygon(colour, (left, top), (right, top), (right, bottom), (left, bottom))

    def oval(self, colour: Colour, x: float, y: float, across: float, down: float, arc: tuple = (0, 360)) -> None:
        """`arc` is in degrees, clockwise from the right."""
        angles = np.radians(np.linspace(arc[0], arc[1], 48))
        self.polygon(colour, *zip(x + across * np.cos(angles), y + down * np.sin(angles), strict=True))

    def tensor(self) -> Tensor:
        """Return (RGBA, row, column) from 0 to 1, with the colours multiplied by alpha."""
        small = self._image.convert("RGBa").reduce(OVERSAMPLING)
        return torch.from_numpy(np.array(small)).permute(2, 0, 1) / 255


def over(back: Tensor, front: Tensor) -> Tensor:
    """RGB behind RGBA whose colours are multiplied by alpha."""
    return torch.addcmul(front[..., :3, :, :], back, 1 - front[..., 3:, :, :])


def rgb(colour: Colour) -> Tensor:
    return torch.tensor(colour)[:, None, None] / 255
