"""Resizing, and the way between bytes and pixels in [-1, 1]."""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor


def fitted(rgb: NDArray[np.uint8], height: int, width: int, fit: Literal["stretch", "crop"]) -> Tensor:
    """An image (row, column, RGB) as pixels (3, height, width).

    Stretching is WorldPlay2's own resize, which neither filters nor clamps. Cropping keeps the centre and does both.
    """
    if fit == "crop":
        scale = min(rgb.shape[0] / height, rgb.shape[1] / width)
        rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
        top, left = (rgb.shape[0] - rows) // 2, (rgb.shape[1] - columns) // 2
        rgb = rgb[top : top + rows, left : left + columns]

    def resized(channel: Tensor) -> Tensor:
        pixels = channel.float().div_(127.5).sub_(1)[None, None]
        return F.interpolate(pixels, (height, width), mode="bicubic", antialias=fit == "crop")[0, 0]

    # A channel at a time, since a large photo takes 200 MB for each as floats.
    image = torch.stack([resized(channel) for channel in torch.from_numpy(rgb).unbind(-1)])
    return image.clamp(-1, 1) if fit == "crop" else image


def quarter(pixels: Tensor) -> Tensor:
    """The mean of the central four pixels of each cell of four by four, which is bilinear resizing with no filter."""
    rows = pixels[..., 1::4, :] + pixels[..., 2::4, :]
    return (rows[..., 1::4] + rows[..., 2::4]) / 4


def to_rgb(frames: Tensor) -> Tensor:
    """Clamped frames (3, time, row, column) as bytes (time, row, column, RGB), on the same device."""
    return ((frames + 1) * 127.5).to(torch.uint8).permute(1, 2, 3, 0)


def to_bytes(frames: Tensor) -> NDArray[np.uint8]:
    return to_rgb(frames).contiguous().cpu().numpy()
