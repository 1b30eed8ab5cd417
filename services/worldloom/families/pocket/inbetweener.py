"""The three frames between two others: find the camera's turn, refine it into a flow, then warp both and blend."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from worldloom.families.pocket.world import PITCH_PIXELS, YAW_PIXELS
from worldloom.world.geometry import WAN_GEOMETRY

BETWEEN = WAN_GEOMETRY.frames_per_latent - 1
# How far the view can move between two latent frames, in pixels to the right and down.
SHIFTS = tuple((right * YAW_PIXELS, down * PITCH_PIXELS) for right in (-1, 0, 1) for down in (-1, 0, 1))
CELL = 4  # pixels; it divides every shift
FLOW_SCALE = 4.0  # pixels for an output of 1


class Residual(nn.Module):
    """Two convolutions with a shortcut around them."""

    def __init__(self, width: int, second_kernel: int = 3) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, second_kernel, padding=second_kernel // 2)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(x)))


class Inbetweener(nn.Module):
    """The network that makes the frames between two decoded pictures."""

    shifts: Tensor
    shares: Tensor

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.matcher = nn.Sequential(nn.Conv2d(3, 32, CELL, stride=CELL), nn.SiLU(), nn.Conv2d(32, 16, 3, padding=1))
        self.look = nn.Conv2d(4 * 3, width, 4, stride=4)
        self.shift_embedding = nn.Embedding(len(SHIFTS), width)
        self.near = nn.Sequential(Residual(width), Residual(width))
        self.whole = nn.Linear(width, width)
        self.far = Residual(width)
        self.flows = nn.Conv2d(width, BETWEEN * 2 * 2**2, 1)
        self.weights = nn.Conv2d(width, BETWEEN * 4 * 4**2, 1)
        self.register_buffer("shifts", torch.tensor(SHIFTS, dtype=torch.float), persistent=False)
        self.register_buffer("shares", torch.arange(1, BETWEEN + 1) / WAN_GEOMETRY.frames_per_latent, persistent=False)
        nn.init.normal_(self.shift_embedding.weight, std=0.1)
        for parameter in (*self.flows.parameters(), *self.weights.parameters()):
            nn.init.zeros_(parameter)

    def shift_logits(self, before: Tensor, after: Tensor) -> Tensor:
        """How well each of SHIFTS lays one picture on the other."""
        first, second = self.matcher(torch.cat([before, after])).float().chunk(2)
        rows, columns = first.shape[2:]
        x, y = YAW_PIXELS // CELL, PITCH_PIXELS // CELL
        first = F.pad(first, (x, x, y, y))
        windows = [
            first.narrow(2, y + down // CELL, rows).narrow(3, x + right // CELL, columns) for right, down in SHIFTS
        ]
        return (torch.stack(windows, 1) * second[:, None]).sum(2).mean((2, 3)) * 8

    def forward(self, before: Tensor, after: Tensor, shift: Tensor | None = None) -> Tensor:
        """(batch, frame, RGB, row, column). Training gives the true index into SHIFTS."""
        if shift is None:
            shift = self.shift_logits(before, after).argmax(1)
        turn = self.shifts[shift][:, None, :, None, None]
        aligned = [_warp(before, turn / 2)[0][:, 0], _warp(after, -turn / 2)[0][:, 0], before, after]
        x = self.look(F.avg_pool2d(torch.cat(aligned, 1), 2)) + self.shift_embedding(shift)[:, :, None, None]
        x = self.near(x)
        x = self.far(x + self.whole(F.silu(x).mean((2, 3)))[:, :, None, None])

        def spread(layer: nn.Module, cells: int) -> Tensor:
            coarse = F.pixel_shuffle(layer(x), cells).float().contiguous()
            fine = F.interpolate(coarse, after.shape[2:], mode="bilinear")
            return rearrange(fine, "b (t c) h w -> b t c h w", t=BETWEEN)

        flow, shares = turn + FLOW_SCALE * spread(self.flows, 2), self.shares[:, None, None, None]
        (early, early_outside), (late, late_outside) = _warp(before, shares * flow), _warp(after, (shares - 1) * flow)
        # The pictures as they are can serve too, for what stays in place on the screen.
        logits = spread(self.weights, 4).split(1, dim=2)
        choices = (
            (early, logits[0] - 8 * early_outside, 1 - shares),
            (late, logits[1] - 8 * late_outside, shares),
            (before[:, None], logits[2] - 3, 1 - shares),
            (after[:, None], logits[3] - 3, shares),
        )
        weights = [nearness * logit.clamp(-20, 20).exp() for _, logit, nearness in choices]
        return sum(weight * choice[0] for weight, choice in zip(weights, choices, strict=True)) / sum(weights)  # type: ignore[return-value]


def _warp(picture: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """Read each pixel from `flow` (batch, frame, 2, row, column) pixels away, and say where that is outside."""
    rows, columns = picture.shape[2:]
    x = (torch.arange(columns, device=flow.device) + 0.5 + flow[:, :, 0]) * (2 / columns) - 1
    y = (torch.arange(rows, device=flow.device)[:, None] + 0.5 + flow[:, :, 1]) * (2 / rows) - 1
    grid = torch.stack(torch.broadcast_tensors(x, y), -1).flatten(1, 2)
    warped = F.grid_sample(picture.float(), grid, padding_mode="border", align_corners=False)
    return rearrange(warped, "b c (t h) w -> b t c h w", h=rows), ((x.abs() > 1) | (y.abs() > 1))[:, :, None]
