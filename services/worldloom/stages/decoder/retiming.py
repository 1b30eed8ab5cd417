"""Frames at the delivered rate, made from the generated frames on either side."""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.world.clock import FrameClock


class Retimer:
    """Changes one stream's frame rate. It keeps the last generated frame, to blend across two latent frames."""

    def __init__(self, clock: FrameClock) -> None:
        self._clock = clock
        self._last: Tensor | None = None

    def cut(self) -> None:
        self._last = None

    def feed(self, frames: Tensor, start: int, wanted: int) -> tuple[Tensor, int]:
        """Generated frames (3, time, row, column) from `start` give delivered ones from `wanted` on, and that index."""
        clock, generated_fps = self._clock, self._clock.settings.fps
        before, self._last = self._last, frames[:, -1].clone()
        due = range(max(wanted, clock.delivered(start)), clock.delivered(start + frames.shape[1]))
        if clock.fps == generated_fps or not due:
            return frames[:, frames.shape[1] - len(due) :], due.start
        made = []
        for frame in due:
            index, share = clock.source(frame) - start, frame * generated_fps % clock.fps / clock.fps
            earlier = frames[:, index - 1] if index else before
            made.append(
                between(earlier, frames[:, index], share) if share and earlier is not None else frames[:, index]
            )
        return torch.stack(made, 1), due.start


def between(earlier: Tensor, later: Tensor, share: float) -> Tensor:
    """A plain blend doubles every edge in a turn. So each pixel moves with the camera or stays, whichever fits."""
    earlier, later = earlier.float(), later.float()
    shift = _camera_shift(earlier.mean(0), later.mean(0))
    moved = _shifted(earlier, share * shift), _shifted(later, (share - 1) * shift)
    still_error, moved_error = _mismatch(earlier, later), _mismatch(*moved)
    moves = still_error / (still_error + moved_error + 1e-9)
    return earlier.lerp(later, share).lerp(moved[0].lerp(moved[1], share), moves)


def _camera_shift(earlier: Tensor, later: Tensor) -> Tensor:
    """Find how far the picture moved, as (down, right) in pixels, by phase correlation."""
    rows, columns = (torch.hann_window(side, device=earlier.device) for side in earlier.shape)
    first, second = (torch.fft.rfft2((grey - grey.mean()) * rows[:, None] * columns) for grey in (earlier, later))
    product = second * first.conj()
    peak = torch.fft.irfft2(product / (product.abs().sqrt() + 1e-9), earlier.shape).argmax()
    size = torch.tensor(earlier.shape, device=earlier.device)
    return (torch.stack([peak // size[1], peak % size[1]]) + size // 2) % size - size // 2


def _shifted(picture: Tensor, shift: Tensor) -> Tensor:
    transform = torch.eye(2, 3, device=picture.device)
    transform[:, 2] = (-2 * shift / transform.new_tensor(picture.shape[1:])).flip(0)
    grid = F.affine_grid(transform[None], [1, *picture.shape], align_corners=False)
    return F.grid_sample(picture[None], grid, padding_mode="border", align_corners=False)[0]


def _mismatch(one: Tensor, other: Tensor) -> Tensor:
    return F.avg_pool2d((one - other).square().mean(0, keepdim=True), 5, 1, 2).square()
