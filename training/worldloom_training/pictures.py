"""Random pictures with the statistics of photographs: overlapping shapes of every size, shaded and textured."""

import torch
from torch import Tensor
from torch.nn import functional

from worldloom.families.pocket.world import HEIGHT, WIDTH

SHAPES = 40


def random_pictures(count: int, device: torch.device) -> Tensor:
    """Make pictures as (picture, RGB, row, column) in [0, 1]."""

    def uniform(low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(count, channels, 1, 1, device=device).uniform_(low, high)

    def clouds(channels: int, octaves: range) -> Tensor:
        layers = [torch.randn(count, channels, 2**octave, 2 * 2**octave, device=device) for octave in octaves]
        smooth = [functional.interpolate(layer, (HEIGHT, WIDTH), mode="bilinear") for layer in layers]
        return torch.stack([layer * 0.7**index for index, layer in enumerate(smooth)]).sum(0)

    x, y = torch.arange(WIDTH, device=device), torch.arange(HEIGHT, device=device)[:, None]
    cast, saturation, busyness = uniform(-0.12, 0.12, 3), uniform(0.02, 0.4), uniform(0.1, 1)

    def colour() -> Tensor:
        return uniform(0.05, 0.9) + cast + saturation * uniform(-1, 1, 3)

    picture = colour().lerp(colour(), y / HEIGHT) + uniform(0, 0.1) * clouds(3, range(3))
    texture, wobble = clouds(1, range(3, 6)), uniform(0, 4) * clouds(2, range(2, 5))
    for index in range(SHAPES):
        size = 48 * 0.93**index
        angle = uniform(0, 3.14) * (uniform(0, 1) < 0.6)
        dx, dy = x + wobble[:, :1] - uniform(0, WIDTH), y + wobble[:, 1:] - uniform(0, HEIGHT)
        long, short = size * uniform(0.6, 2), size * uniform(0.15, 1)
        u, v = (dx * angle.cos() + dy * angle.sin()) / long, (dy * angle.cos() - dx * angle.sin()) / short
        box = ((1 - u.abs()) * long).minimum((1 - v.abs()) * short)
        inside = torch.where(uniform(0, 1) < 0.4, box, (1 - torch.hypot(u, v)) * short)
        alpha = (inside / uniform(1, 2.5) + 0.5).clamp(0, 1) * (uniform(0, 1) < busyness)
        picture = picture.lerp(colour() + uniform(-0.15, 0.15) * v + uniform(0, 0.35) ** 2 * texture, alpha)
    return picture.clamp(0, 1)
