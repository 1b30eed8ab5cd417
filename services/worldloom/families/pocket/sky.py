"""Which weather a picture of pocket's world has, by the colours of its sky and its ground."""

import torch
from torch import Tensor

# RGB of the sky at its zenith and at the horizon, and of the ground nearby, as the simulator draws them.
_COLOURS = {
    "day": ((44, 116, 226), (178, 222, 250), (107, 174, 77)),
    "sunset": ((66, 44, 128), (255, 164, 84), (107, 115, 42)),
    "night": ((6, 10, 38), (40, 60, 120), (34, 69, 48)),
    "fog": ((178, 188, 198), (212, 218, 220), (130, 176, 107)),
    "rain": ((54, 64, 84), (132, 148, 164), (68, 116, 60)),
    "snow": ((112, 140, 190), (204, 216, 236), (204, 217, 242)),
}
SKY_ROWS, GROUND_ROWS = 16, 16
NEAR = 20  # the distance in RGB within which a pixel has a colour
LEAST_SHARE = 0.05  # of the sky and of the ground, since clouds, the path and landmarks hide much of both
DAY_BIAS = 0.6  # The model was taught that day lies behind a foreign picture, and leans to it.


def weather_in(image: Tensor) -> str:
    """The weather of pixels (3, height, width). For a foreign picture, the one that it is likely to dissolve into."""
    pixels = (image.float().movedim(0, -1) + 1) * 127.5
    sky, ground = pixels[:SKY_ROWS].flatten(0, 1), pixels[-GROUND_ROWS:].flatten(0, 1)
    shares, distances = {}, {}
    for weather, colours in _COLOURS.items():
        zenith, horizon, earth = torch.tensor(colours, dtype=torch.float)
        gradient = zenith.lerp(horizon, torch.linspace(0, 1, 24)[:, None])
        shares[weather] = min(_share(sky, gradient), _share(ground, earth[None]))
        distances[weather] = (sky.mean(0) - gradient[len(gradient) // 3]).norm() + (ground.mean(0) - earth).norm()
    likeliest = max(shares, key=shares.__getitem__)
    if shares[likeliest] >= LEAST_SHARE:
        return likeliest
    del distances["rain"]  # A dull picture becomes night or fog.
    distances["day"] *= DAY_BIAS
    return min(distances, key=lambda weather: distances[weather].item())


def _share(pixels: Tensor, colours: Tensor) -> float:
    return (torch.cdist(pixels, colours).amin(1) < NEAR).float().mean().item()
