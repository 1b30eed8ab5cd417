"""The Wan VAE's decoder, with a band of rows on each rank.

Before a block, a rank borrows from its neighbours the rows that the block's convolutions reach, and afterwards drops
the rows that they gave. So the blocks and their streaming state stay as they are, plain or fused.
Video is (1, channel, time, row, column).
"""

from typing import Any

import torch
from torch import Tensor, nn

from worldloom.engine.parallel.ranks import Ranks

ROWS = 3


def split_by_rows(decoder: Any, ranks: Ranks) -> None:
    """In place, for 2, 4 or 8 ranks. Every rank is still given the whole latent frame, and gets whole frames.

    The layers at the latents' resolution run whole on every rank, since one of them attends over the frame.
    After them there is a multiple of 16 rows, so bands are even and have at least the two rows that a block borrows.
    """

    def borrow(first: nn.Module, last: nn.Module, reach: int, scale: int = 1) -> None:
        first.register_forward_pre_hook(lambda _, inputs: (_with_halo(inputs[0], reach, ranks), *inputs[1:]))
        last.register_forward_hook(lambda _, _inputs, video: _without_halo(video, reach * scale, ranks))

    whole, *banded = decoder.up_blocks
    whole.register_forward_hook(lambda _, _inputs, video: video.chunk(ranks.count, ROWS)[ranks.rank])
    for level in banded:
        for block in level.resnets:
            borrow(block, block, reach=2)
        for upsampler in level.upsamplers or ():
            borrow(upsampler, upsampler, reach=1, scale=2)
    borrow(decoder.norm_out, decoder.conv_out, reach=1)  # From the norm, because the state is kept between the two.
    decoder.register_forward_hook(lambda _, _inputs, band: torch.cat(list(ranks.gather(band)), ROWS))


def _with_halo(band: Tensor, reach: int, ranks: Ranks) -> Tensor:
    above, below = _halo(reach, ranks)
    rows = band.shape[ROWS]
    sizes = [reach if abs(other - ranks.rank) == 1 else 0 for other in range(ranks.count)]
    cells = band.movedim((ROWS, 1), (0, -1))  # (row, 1, time, column, channel)
    borrowed = ranks.all_to_all(torch.cat([cells[:above], cells[rows - below :]]), sizes).movedim((0, -1), (ROWS, 1))

    layout = torch.channels_last_3d if band.stride(1) == 1 else torch.contiguous_format
    shape = (*band.shape[:ROWS], above + rows + below, band.shape[-1])
    video = torch.empty(shape, dtype=band.dtype, device=band.device, memory_format=layout)
    top, bottom = borrowed.split([above, below], ROWS)
    for place, part in zip(video.split([above, rows, below], ROWS), (top, band, bottom), strict=True):
        place.copy_(part)
    return video


def _without_halo(video: Tensor, reach: int, ranks: Ranks) -> Tensor:
    above, below = _halo(reach, ranks)
    return video.narrow(ROWS, above, video.shape[ROWS] - above - below)


def _halo(reach: int, ranks: Ranks) -> tuple[int, int]:
    """Rows above and below. At the frame's edges there are none, and the convolutions pad as they always do."""
    return reach * (ranks.rank > 0), reach * (ranks.rank < ranks.count - 1)
