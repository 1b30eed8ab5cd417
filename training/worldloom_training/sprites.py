"""The things that stand in the world, the balloons and the character, each drawn on a square."""

from collections.abc import Callable
from dataclasses import dataclass

from worldloom_training.canvas import Canvas
from worldloom_training.palettes import WHITE, Colour, Palette, mix

SPRITE_SIZE = 64
BLACK, BARK, LAMP, SKIN = (0, 0, 0), (104, 66, 40), (255, 226, 110), (250, 200, 160)


def lighthouse(canvas: Canvas, palette: Palette) -> None:
    red = (222, 44, 44)
    for band, colour in enumerate((red, WHITE, red, WHITE)):
        bottom, top, wide, narrow = 64 - 11 * band, 53 - 11 * band, 11 - band, 10 - band
        canvas.polygon(palette.lit(colour), (32 - wide, bottom), (32 - narrow, top), (32, top), (32, bottom))
        shade = palette.lit(mix(colour, (40, 40, 90), 0.2))
        canvas.polygon(shade, (32 + wide, bottom), (32 + narrow, top), (32, top), (32, bottom))
    canvas.box(palette.lit((50, 54, 72)), 22, 17, 42, 20)
    canvas.box(LAMP if palette.lamps else palette.lit((250, 220, 120)), 26, 10, 38, 17)
    canvas.polygon(palette.lit(red), (22, 10), (32, 0), (42, 10))


def maple(canvas: Canvas, palette: Palette) -> None:
    canvas.polygon(palette.lit(BARK), (27, 64), (29, 36), (35, 36), (37, 64))
    top = WHITE if palette.falling == "snow" else (255, 190, 70)
    canvas.oval(palette.lit((208, 96, 28)), 32, 28, 24, 18)
    canvas.oval(palette.lit((244, 140, 36)), 30, 21, 20, 18)
    canvas.oval(palette.lit(top), 28, 13, 13, 10)


def pine(canvas: Canvas, palette: Palette) -> None:
    canvas.box(palette.lit(BARK), 29, 52, 35, 64)
    for top, bottom, wide in ((22, 55, 21), (10, 39, 16), (0, 23, 11)):
        canvas.polygon(palette.lit((28, 122, 76)), (32 - wide, bottom), (32, top), (32, bottom))
        canvas.polygon(palette.lit((14, 82, 66)), (32 + wide, bottom), (32, top), (32, bottom))
    if palette.falling == "snow":
        canvas.polygon(palette.lit(WHITE), (25, 15), (32, 0), (39, 15))


def hut(canvas: Canvas, palette: Palette) -> None:
    canvas.box(palette.lit((250, 232, 196)), 11, 36, 53, 64)
    canvas.box(palette.lit((214, 188, 160)), 43, 36, 53, 64)
    canvas.box(palette.lit(BARK), 16, 45, 26, 64)
    canvas.box(LAMP if palette.lamps else palette.lit((70, 130, 190)), 32, 44, 42, 54)
    roof = WHITE if palette.falling == "snow" else (196, 78, 58)
    canvas.polygon(palette.lit(roof), (3, 38), (32, 10), (42, 38))
    canvas.polygon(palette.lit(mix(roof, (40, 40, 90), 0.25)), (61, 38), (32, 10), (42, 38))


@dataclass(frozen=True)
class Landmark:
    """A thing that stands at a fixed place in the world."""

    draw: Callable[[Canvas, Palette], None]
    x: float
    z: float
    size: float


LANDMARKS = (
    Landmark(lighthouse, 4.0, 11.0, 5.6),
    Landmark(maple, 19.0, 8.0, 4.2),
    Landmark(pine, 9.0, 22.0, 4.6),
    Landmark(hut, 17.0, 18.0, 3.8),
)


def balloon(canvas: Canvas, palette: Palette, paint: Colour) -> None:
    # Its burner lights it, so that its colour can be told in any weather.
    colour = mix(paint, palette.lit(paint, palette.skyline_haze), 0.35)
    canvas.polygon(mix(colour, BLACK, 0.2), (13, 37), (51, 37), (37, 53), (27, 53))
    canvas.oval(colour, 32, 23, 24, 23)
    canvas.oval(mix(colour, WHITE, 0.55), 32, 23, 6, 23)
    canvas.box(palette.lit(BARK, palette.skyline_haze), 27, 56, 37, 64)


# Where the character faces, as (forward, lateral), and which leg is lifted.
POSES = (((1, 0), 0), *((facing, leg) for facing in ((1, 0), (-1, 0), (0, 1), (0, -1)) for leg in (-1, 1)))


def character(canvas: Canvas, palette: Palette, paint: Colour, pose: int) -> None:
    (forward, lateral), lifted = POSES[pose]

    def lit(colour: Colour) -> Colour:
        return mix(colour, palette.lit(colour), 0.55)

    for side in (-1, 1):
        x = 32 + side * (5 + 3 * lifted * abs(lateral))
        canvas.box(lit((44, 40, 60)), x - 3.5, 44, x + 3.5, 56 if side == lifted and not lateral else 64)
        if not lateral:
            canvas.oval(lit(mix(paint, BLACK, 0.25)), 32 + side * 12, 35 + 3 * side * lifted, 4, 9)
    wide = 8 if lateral else 11
    canvas.polygon(lit(paint), (34 - wide, 23), (30 + wide, 23), (33 + wide, 48), (31 - wide, 48))
    if forward >= 0:
        canvas.oval(lit((244, 232, 204)), 32 - 9 * lateral, 34, 6, 7)
    canvas.oval(lit((92, 54, 32)), 32, 15, 10, 10)
    if forward <= 0:
        canvas.oval(lit(SKIN), 32 + 4 * lateral, 17, 8, 8)
    canvas.oval(lit(paint), 32, 11, 11, 10, (180, 360))
