"""The memory compressor: video (batch, channel, time, row, column) to features at 1/2 the rate and 1/8 the size."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from einops import rearrange, reduce
from torch import Tensor, nn

from worldloom.engine.config import COMPRESSOR_HEADS, ExpertConfig

# The last two input frames of each temporal convolution. A stream starts as an empty dict.
CompressorState = dict[nn.Module, Tensor]


def _causal(conv: nn.Conv3d, x: Tensor, state: CompressorState) -> Tensor:
    x = torch.cat([state[conv], x], 2) if conv in state else F.pad(x, (0, 0, 0, 0, 2, 0))
    state[conv] = x[:, :, -2:]
    return conv(x)


class ShrinkingBlock(nn.Module):
    """Halves the rows and columns, and with `time_stride` 2 the frames."""

    def __init__(self, width_in: int, width: int, time_stride: int) -> None:
        super().__init__()
        self.time_stride = time_stride
        self.conv = nn.Conv3d(width_in, width, 3, padding=(0, 1, 1))
        self.resample = nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(width, width, 3, stride=2))
        if time_stride == 2:
            self.time_conv = nn.Conv3d(width, width, (3, 1, 1), stride=(2, 1, 1))

    def forward(self, x: Tensor, state: CompressorState) -> Tensor:
        frames = rearrange(F.silu(_causal(self.conv, x, state)), "b c t h w -> (b t) c h w")
        main = rearrange(self.resample(frames), "(b t) c h w -> b c t h w", b=len(x))
        if self.time_stride == 2:
            main = _causal(self.time_conv, main, state)
        folded = rearrange(x, "b c (t dt) (h dy) (w dx) -> b (c dt dy dx) t h w", dt=self.time_stride, dy=2, dx=2)
        return main + reduce(folded, "b (c run) t h w -> b c t h w", "mean", c=main.shape[1])


class PlainBlock(nn.Module):
    """A causal convolution with a shortcut, which keeps the video's size."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv3d(width_in, width, 3, padding=(0, 1, 1))
        self.avg_shortcut = nn.Conv3d(width_in, width, 1)

    def forward(self, x: Tensor, state: CompressorState) -> Tensor:
        return F.silu(_causal(self.conv, x, state)) + self.avg_shortcut(x)


class FrameAttention(nn.Module):
    """Among the cells of one frame, without positions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))
        self.to_qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        u = (F.normalize(x.float(), dim=-1) * x.shape[-1] ** 0.5 * self.gamma).to(x.dtype)
        q, k, v = rearrange(self.to_qkv(u), "f n (qkv heads d) -> qkv f heads n d", qkv=3, heads=COMPRESSOR_HEADS)
        return x + self.proj(rearrange(F.scaled_dot_product_attention(q, k, v), "f heads n d -> f n (heads d)"))


class Compressor(nn.Module):
    """Turns a chunk's video into the features of its memory tokens. A stream's state is an argument."""

    def __init__(self, config: ExpertConfig) -> None:
        super().__init__()
        widths = config.compressor_widths
        self.input_layer = nn.Linear(config.in_channels, widths[0])
        self.blocks = nn.ModuleList(
            ShrinkingBlock(width_in, width, 2 if index == 0 else 1) if index < 3 else PlainBlock(width_in, width)
            for index, (width_in, width) in enumerate(pairwise(widths))
        )
        self.attn_blocks = nn.Sequential(FrameAttention(widths[-1]), FrameAttention(widths[-1]))
        # Applied when tokens are made, because the features before it are a tenth of the size to store.
        self.output_layer = nn.Linear(widths[-1], config.dim)

    def forward(self, video: Tensor, state: CompressorState) -> Tensor:
        """The features (batch, tokens, width) of the stream's next frames, an even number of them."""
        x = self.input_layer(video.to(self.input_layer.weight.dtype).movedim(1, -1)).movedim(-1, 1)
        for block in self.blocks:
            x = block(x, state)
        x = self.attn_blocks(rearrange(x, "b c t h w -> (b t) (h w) c"))
        return rearrange(x, "(b t) n c -> b (t n) c", b=len(video))
