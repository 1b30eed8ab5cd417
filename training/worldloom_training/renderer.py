"""From scenes to frames, in batches, on any device. The view is equirectangular, so looking around is a pure shift."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldloom.families.pocket.world import COLOURS, HEIGHT, PANORAMA_WIDTH, WEATHERS, WIDTH
from worldloom.world.geometry import WAN_GEOMETRY
from worldloom_training import scenery, sprites
from worldloom_training.canvas import Canvas, over, rgb
from worldloom_training.palettes import PAINTS, PALETTES, Palette
from worldloom_training.scenery import FALLING_SIZE, GROUND_TEXELS, SKY_ROWS, TILE
from worldloom_training.simulator import Scene
from worldloom_training.sprites import LANDMARKS, POSES, SPRITE_SIZE

RADIANS_PER_PIXEL = 2 * math.pi / PANORAMA_WIDTH
HORIZON_ROW = 32
EYE_HEIGHT, JUMP_HEIGHT = 1.9, 1.1
NEAR, FAR = (1.6, 3.0), (16.0, 23.0)  # a landmark fades out over the first range and shrinks away over the second
MOST_LANDMARKS = 6  # in one view
BALLOON_HEADINGS, BALLOON_TOP, BALLOON_SIZE = (0, 176, 336), 28, 17  # in pixels; the top is above the horizon
CHARACTER_FEET, CHARACTER_SIZE, CHARACTER_JUMP = 61, 25, 12
FIRST_BALLOON = len(LANDMARKS)
FIRST_CHARACTER = FIRST_BALLOON + len(COLOURS)


class Renderer(nn.Module):
    """Owns the world's textures and sprites, and draws scenes with them."""

    skies: Tensor
    grounds: Tensor
    falling: Tensor
    sprites: Tensor
    haze: Tensor
    visibility: Tensor
    landmarks: Tensor
    pictures: Tensor

    def __init__(self, pictures: Tensor | None = None) -> None:
        """`pictures` are the foreign start pictures that scenes refer to, as (picture, RGB, row, column) in [0, 1]."""
        super().__init__()
        palettes = [PALETTES[weather] for weather in WEATHERS]
        grounds = [functional.pad(scenery.ground(palette), (1, 1, 1, 1), "circular") for palette in palettes]
        buffers = {
            "skies": torch.stack([scenery.sky(palette) for palette in palettes]).movedim(1, -1),
            "grounds": torch.cat(grounds, dim=1),
            "falling": torch.stack([scenery.falling(palette) for palette in palettes]).movedim(1, -1),
            "sprites": torch.stack([_draw_sprites(palette) for palette in palettes]),
            "haze": torch.stack([rgb(palette.haze) for palette in palettes]),
            "visibility": torch.tensor([float(palette.visibility) for palette in palettes]),
            "landmarks": torch.tensor([(landmark.x, landmark.z, landmark.size) for landmark in LANDMARKS]),
            "pictures": torch.zeros(1, 3, HEIGHT, WIDTH) if pictures is None else pictures,
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor.contiguous())

    def forward(self, scene: Scene) -> Tensor:
        """(scene, RGB, row, column) in [-1, 1]."""
        # The edges of the pixels: right of the view's centre, and below the horizon.
        across = torch.arange(WIDTH + 1, device=scene.x.device) - WIDTH / 2
        rows = torch.arange(HEIGHT + 1, device=scene.x.device)
        below = rows - HORIZON_ROW - scene.pitch[:, None]
        eye = EYE_HEIGHT + JUMP_HEIGHT * scene.lift * (1 - scene.third_person)

        row, column = below[:, :-1, None].round().long(), (scene.heading[:, None, None] + across[:-1]).round().long()
        weather = scene.weather[:, None, None]
        sky = self.skies[weather, (row + SKY_ROWS).clamp(0, SKY_ROWS - 1), column % PANORAMA_WIDTH].movedim(-1, 1)
        frame = torch.where(row[:, None] < 0, sky, self._ground(scene, eye))
        frame = over(frame, self._balloon(scene, across, below))
        frame = self._with_landmarks(frame, scene, eye, across, below)
        fallen = (scene.time[:, None, None] * FALLING_SIZE / 4).round().long()
        frame = over(frame, self.falling[weather, (row - fallen) % FALLING_SIZE, column % FALLING_SIZE].movedim(-1, 1))
        if scene.opacity.any():
            frame = over(frame, self._picture(scene, across / WIDTH + 0.5, rows / HEIGHT))
        return 2 * over(frame, self._character(scene, across, rows)) - 1

    def between(self, before: Scene, after: Scene) -> Tensor:
        """The frames that lead from one latent frame's scene to the next, without either: (scene, frame, RGB, ...)."""
        shares = [step / WAN_GEOMETRY.frames_per_latent for step in range(1, WAN_GEOMETRY.frames_per_latent)]
        frames = [self(before.towards(after, at)).lerp(self(after.towards(before, 1 - at)), at) for at in shares]
        return torch.stack(frames, dim=1)

    def _ground(self, scene: Scene, eye: Tensor) -> Tensor:
        """Sampled twice a row, because distance changes fast from row to row."""
        device = eye.device
        below = (torch.arange(2 * HEIGHT, device=device) + 0.5) / 2 - HORIZON_ROW - scene.pitch[:, None]
        distance = (eye[:, None] / torch.tan(below.clamp(min=0.1) * RADIANS_PER_PIXEL))[:, :, None]
        columns = scene.heading[:, None, None] + torch.arange(WIDTH, device=device) + 0.5 - WIDTH / 2
        angle = columns * RADIANS_PER_PIXEL
        x = (scene.x[:, None, None] + distance * angle.sin()) % TILE / TILE * GROUND_TEXELS + 1
        z = (scene.z[:, None, None] + distance * angle.cos()) % TILE / TILE * GROUND_TEXELS + 1
        z = z + scene.weather[:, None, None] * (GROUND_TEXELS + 2)
        grid = torch.stack([x / self.grounds.shape[2], z / self.grounds.shape[1]], dim=-1) * 2 - 1
        colour = functional.grid_sample(self.grounds[None].expand(len(eye), -1, -1, -1), grid, align_corners=False)
        # Far detail would flicker, so it gives way to the tile's mean colour.
        mean = self.grounds.unflatten(1, (len(WEATHERS), -1)).mean((2, 3)).T[scene.weather, :, None, None]
        colour = colour.lerp(mean, _ramp(distance, 13, 32)[:, None])
        colour = colour.lerp(self.haze[scene.weather], self._hidden(scene, distance.clamp(max=40))[:, None])
        return functional.avg_pool2d(colour, (2, 1))

    def _hidden(self, scene: Scene, distance: Tensor) -> Tensor:
        return 1 - torch.exp(-distance / self.visibility[scene.weather, None, None])

    def _with_landmarks(self, frame: Tensor, scene: Scene, eye: Tensor, across: Tensor, below: Tensor) -> Tensor:
        # The four copies of each landmark that surround the camera.
        x, z = (self.landmarks[:, 0] - scene.x[:, None]) % TILE, (self.landmarks[:, 1] - scene.z[:, None]) % TILE
        x, z = torch.cat([x, x, x - TILE, x - TILE], dim=1), torch.cat([z, z - TILE, z, z - TILE], dim=1)
        distances = torch.hypot(x, z).clamp(min=0.1)
        bearings = _wrapped(torch.atan2(x, z) / RADIANS_PER_PIXEL - scene.heading[:, None])
        sizes = self.landmarks[:, 2].repeat(4) * (1 - _ramp(distances, *FAR) ** 2).clamp(min=1e-3)
        widths = sizes / distances / RADIANS_PER_PIXEL
        order = (distances + FAR[1] * (bearings.abs() > (WIDTH + widths) / 2)).argsort(dim=1)[:, :MOST_LANDMARKS]
        for index in order.flip(1).split(1, dim=1):
            distance, bearing, size, width = (each.gather(1, index) for each in (distances, bearings, sizes, widths))
            above_ground = eye[:, None] - distance * torch.tan(below * RADIANS_PER_PIXEL)
            sprite = self.sprites[scene.weather, index[:, 0] % len(LANDMARKS)]
            hazy = self.haze[scene.weather] * sprite[:, 3:]
            sprite[:, :3] = sprite[:, :3].lerp(hazy, self._hidden(scene, distance[..., None])[:, None])
            sprite *= _ramp(distance, *NEAR)[..., None, None]
            frame = over(frame, _place(sprite, (across - bearing) / width + 0.5, 1 - above_ground / size))
        return frame

    def _balloon(self, scene: Scene, across: Tensor, below: Tensor) -> Tensor:
        """They are too far apart for two to be in view."""
        bearings = balloon_bearings(scene)
        nearest = bearings.abs().argmin(dim=1, keepdim=True)
        sprite = self.sprites[scene.weather, FIRST_BALLOON + scene.balloons.gather(1, nearest)[:, 0]]
        columns = (across - bearings.gather(1, nearest)) / BALLOON_SIZE + 0.5
        return _place(sprite, columns, (below + BALLOON_TOP) / BALLOON_SIZE)

    def _character(self, scene: Scene, across: Tensor, rows: Tensor) -> Tensor:
        sprite = self.sprites[scene.weather, FIRST_CHARACTER + scene.coat * len(POSES) + scene.pose]
        sprite *= scene.third_person[:, None, None, None]
        feet = CHARACTER_FEET - CHARACTER_JUMP * scene.lift[:, None]
        return _place(sprite, across[None] / CHARACTER_SIZE + 0.5, (rows - feet) / CHARACTER_SIZE + 1)

    def _picture(self, scene: Scene, columns: Tensor, rows: Tensor) -> Tensor:
        left, top, right, bottom = scene.frame[:, :, None].unbind(1)
        columns, rows = left + (right - left) * columns, top + (bottom - top) * rows
        left, top, right, bottom = scene.remains[:, :, None].unbind(1)
        x, y = torch.arange(WIDTH, device=rows.device) + 0.5, torch.arange(HEIGHT, device=rows.device) + 0.5
        alpha = ((top < y) & (y < bottom))[:, None, :, None] * ((left < x) & (x < right))[:, None, None, :]
        alpha = alpha * scene.opacity[:, None, None, None]
        return _place(torch.cat([self.pictures[scene.picture] * alpha, alpha], dim=1), columns / WIDTH, rows / HEIGHT)


def balloon_bearings(scene: Scene) -> Tensor:
    """Pixels from the view's centre to each balloon."""
    return _wrapped(scene.heading.new_tensor(BALLOON_HEADINGS) - scene.heading[..., None])


def _draw_sprites(palette: Palette) -> Tensor:
    paints = [PAINTS[colour] for colour in COLOURS]
    drawings: list[Callable[[Canvas, Palette], None]] = [landmark.draw for landmark in LANDMARKS]
    drawings += [partial(sprites.balloon, paint=paint) for paint in paints]
    drawings += [partial(sprites.character, paint=paint, pose=pose) for paint in paints for pose in range(len(POSES))]
    canvases = [Canvas(SPRITE_SIZE, SPRITE_SIZE) for _ in drawings]
    for draw, canvas in zip(drawings, canvases, strict=True):
        draw(canvas, palette)
    return torch.stack([canvas.tensor() for canvas in canvases])


def _place(sprite: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    """Resample a sprite, given where each pixel's edges lie on it, from 0 to 1."""
    down, across = _coverage(rows, sprite.shape[2]), _coverage(columns, sprite.shape[3])
    return down[:, None] @ sprite @ across[:, None].mT


def _coverage(edges: Tensor, texels: int) -> Tensor:
    """(scene, pixel, texel): each pixel is the mean of the texels under it, over at least one texel's width."""
    centre = (edges[:, 1:, None] + edges[:, :-1, None]) * texels / 2
    half = ((edges[:, 1:, None] - edges[:, :-1, None]) * texels / 2).clamp(min=0.5)
    start = torch.arange(texels, device=edges.device)
    return ((centre + half).minimum(start + 1) - (centre - half).maximum(start)).clamp(min=0) / (2 * half)


def _ramp(value: Tensor, start: float, end: float) -> Tensor:
    return ((value - start) / (end - start)).clamp(0, 1)


def _wrapped(pixels: Tensor) -> Tensor:
    return (pixels + PANORAMA_WIDTH / 2) % PANORAMA_WIDTH - PANORAMA_WIDTH / 2
