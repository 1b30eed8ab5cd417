"""The colours of each weather, as RGB from 0 to 255."""

from dataclasses import dataclass

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Palette:
    """The colours and the haze of one weather."""

    zenith: Colour
    horizon: Colour
    cloud: Colour
    light: Colour  # multiplies everything that does not shine by itself
    haze: Colour
    visibility: float  # distance at which haze hides about two thirds of a thing
    skyline_haze: float
    sun: tuple[int, int, Colour] | None = None  # radius and height above the horizon in pixels, and colour
    stars: bool = False
    lamps: bool = False
    falling: str | None = None

    def lit(self, colour: Colour, haze: float = 0.0) -> Colour:
        red, green, blue = (own * light // 255 for own, light in zip(colour, self.light, strict=True))
        return mix((red, green, blue), self.haze, haze)


def mix(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(first, second, strict=True))
    return red, green, blue


PALETTES = {
    "day": Palette(
        (44, 116, 226), (178, 222, 250), (255, 255, 255), (255, 255, 255), (160, 204, 226), 110, 0.2,
        sun=(4, 22, (255, 248, 200)),
    ),
    "sunset": Palette(
        (66, 44, 128), (255, 164, 84), (255, 160, 140), (250, 176, 140), (214, 116, 104), 80, 0.25,
        sun=(6, 10, (255, 232, 150)), lamps=True,
    ),
    "night": Palette(
        (6, 10, 38), (40, 60, 120), (52, 66, 116), (84, 106, 164), (24, 38, 80), 70, 0.25,
        sun=(3, 22, (236, 240, 255)), stars=True, lamps=True,
    ),
    "fog": Palette((178, 188, 198), (212, 218, 220), (204, 210, 216), (226, 232, 232), (204, 212, 214), 17, 0.74),
    "rain": Palette(
        (54, 64, 84), (132, 148, 164), (78, 88, 108), (150, 172, 184), (108, 126, 142), 45, 0.4,
        lamps=True, falling="rain",
    ),
    "snow": Palette(
        (112, 140, 190), (204, 216, 236), (226, 232, 244), (244, 248, 255), (204, 216, 236), 70, 0.25, falling="snow"
    ),
}  # fmt: skip

PAINTS = {"red": (228, 44, 48), "blue": (20, 72, 214), "yellow": (255, 208, 32), "purple": (176, 52, 204)}
WHITE = (250, 250, 252)
