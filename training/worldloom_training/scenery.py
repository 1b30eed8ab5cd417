"""The sky, the ground and what falls between them, for one weather."""

import math
import random

import torch
from torch import Tensor

from worldloom.families.pocket.world import PANORAMA_WIDTH
from worldloom_training.canvas import Canvas, over, rgb
from worldloom_training.palettes import WHITE, Palette, mix
from worldloom_training.sprites import LANDMARKS

SKY_ROWS = 48  # above the horizon
TILE = 24.0  # side of the square of ground that repeats
GROUND_TEXELS = 192
FALLING_SIZE = 32
SUN_COLUMN = 100

# Column, height and half the width of each peak. No two stretches are alike, so any view tells its heading.
PEAKS = (
    (22, 19, 34), (58, 12, 26), (148, 15, 30), (182, 23, 38), (214, 13, 22), (282, 10, 30), (330, 17, 24),
    (356, 20, 28), (388, 12, 30), (446, 15, 40), (492, 11, 22),
)  # fmt: skip
CLOUDS = ((50, 27, 13), (128, 36, 17), (140, 21, 9), (232, 25, 15), (300, 38, 14), (306, 19, 10), (404, 27, 18),
          (476, 37, 12))  # fmt: skip


def sky(palette: Palette) -> Tensor:
    """Draw the sky as (RGB, SKY_ROWS, PANORAMA_WIDTH)."""
    height = torch.arange(SKY_ROWS, 0, -1)[:, None] - 0.5
    picture = rgb(palette.horizon).lerp(rgb(palette.zenith), (height / 38).clamp(max=1) ** 0.8)
    picture = picture.expand(3, SKY_ROWS, PANORAMA_WIDTH)
    canvas = Canvas(PANORAMA_WIDTH, 2 * SKY_ROWS, wraps=True)
    if palette.stars:
        chance = random.Random(1)
        for column in range(0, PANORAMA_WIDTH, 11):
            x, y = column + int(chance.random() * 9) + 0.5, int(chance.random() * 34) + 0.5
            canvas.oval((190, 200, 240), x, y, 0.6, 0.6)
    if palette.sun:
        radius, above, colour = palette.sun
        distance = torch.hypot(torch.arange(PANORAMA_WIDTH) + 0.5 - SUN_COLUMN, height - above)
        picture = picture.lerp(rgb(colour), 0.8 * torch.exp(-distance / (2.2 * radius)))
        canvas.oval(colour, SUN_COLUMN, SKY_ROWS - above, radius, radius)
    for x, above, wide in CLOUDS:
        y = SKY_ROWS - above
        canvas.oval(mix(palette.cloud, palette.zenith, 0.2), x, y + 0.8, wide, 2.2)
        canvas.oval(palette.cloud, x - 0.25 * wide, y - 1.2, 0.5 * wide, 3)
        canvas.oval(palette.cloud, x + 0.35 * wide, y - 0.4, 0.45 * wide, 2)
    _draw_skyline(canvas, palette)
    return over(picture, canvas.tensor()[:, :SKY_ROWS])


def _draw_skyline(canvas: Canvas, palette: Palette) -> None:
    snowy, haze, base = palette.falling == "snow", palette.skyline_haze, SKY_ROWS + 1
    for x, tall, wide in sorted(PEAKS, key=lambda peak: -peak[1]):
        top, cap = base - tall, 0.6 if snowy else max(0.0, 1 - 12 / tall)
        for reach, rock, snow in ((-wide, (124, 126, 172), WHITE), (wide, (78, 84, 138), (186, 198, 232))):
            canvas.polygon(palette.lit(rock, haze), (x + reach, base), (x, top), (x + wide / 5, base))
            if cap:
                edge, ridge = (x + reach * cap, top + tall * cap), (x + wide / 5 * cap, top + tall * cap * 1.15)
                canvas.polygon(palette.lit(snow, haze), edge, (x, top), ridge)
    turn = [(x, 2 * math.pi * x / PANORAMA_WIDTH) for x in range(-2, PANORAMA_WIDTH + 3, 2)]
    crest = [(x, base - 4.2 - 1.6 * math.sin(5 * angle) - 1.1 * math.sin(12 * angle + 1)) for x, angle in turn]
    hills = palette.lit((150, 176, 196) if snowy else (36, 112, 88), haze)
    canvas.polygon(hills, (-2, base), *crest, (PANORAMA_WIDTH + 2, base))


def ground(palette: Palette) -> Tensor:
    """Draw one tile of the ground as (RGB, z, x)."""
    snowy, scale = palette.falling == "snow", GROUND_TEXELS / TILE
    x = (torch.arange(GROUND_TEXELS) + 0.5) * 2 * math.pi / GROUND_TEXELS
    z = x[:, None]
    waves = torch.sin(3 * x + z + 1) + torch.sin(2 * x - 4 * z) + 0.8 * torch.sin(5 * x + 3 * z + 2)
    dark, bright = ((208, 220, 242), WHITE) if snowy else ((66, 152, 58), (128, 194, 72))
    picture = rgb(palette.lit(dark)).lerp(rgb(palette.lit(bright)), torch.sigmoid(4 * waves))

    canvas = Canvas(GROUND_TEXELS, GROUND_TEXELS, wraps=True)
    sand = palette.lit((176, 178, 202) if snowy else (232, 206, 146))
    path = [(scale * 1.3 * math.sin(2 * math.pi * row / GROUND_TEXELS), row) for row in range(GROUND_TEXELS + 1)]
    canvas.polygon(sand, *((at - scale, row) for at, row in path), *((at + scale, row) for at, row in path[::-1]))
    water = mix(palette.lit((140, 200, 240) if snowy else (36, 128, 224)), palette.horizon, 0.2)
    canvas.oval(sand, 10.5 * scale, 9 * scale, 3.9 * scale, 4.7 * scale)
    canvas.oval(water, 10.5 * scale, 9 * scale, 3.2 * scale, 4 * scale)
    if not snowy:
        canvas.oval(palette.lit((226, 128, 176)), 5.5 * scale, 18 * scale, 1.6 * scale, 1.9 * scale)
        canvas.oval(palette.lit((246, 216, 70)), 17 * scale, 1.5 * scale, 2 * scale, 1.6 * scale)
    for landmark in LANDMARKS:
        radius = 0.33 * landmark.size * scale
        canvas.oval(palette.lit(mix(dark, (10, 40, 70), 0.4)), landmark.x * scale, landmark.z * scale, radius, radius)
    return over(picture, canvas.tensor())


def falling(palette: Palette) -> Tensor:
    """Draw a square of rain or snow that repeats, as (RGBA, row, column)."""
    canvas = Canvas(FALLING_SIZE, FALLING_SIZE, wraps=True)
    for x, y in ((3, 4), (20, 11), (11, 19), (27, 27)):
        if palette.falling == "rain":
            canvas.box((200, 216, 236), x, y, x + 0.8, y + 7)
        elif palette.falling == "snow":
            canvas.oval(WHITE, x, y, 1.0, 1.0)
    return canvas.tensor() * (0.4 if palette.falling == "rain" else 0.85)
