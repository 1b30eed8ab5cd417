"""RMS norm, RoPE and the cache write, in one pass over a block's projected queries, keys and values."""

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

from worldloom_kernels.pages import PAGE_TOKENS, PagedKeys
from worldloom_kernels.rounding import store

TILE = 8192  # elements that one program handles
PAGE = tl.constexpr(PAGE_TOKENS)


@triton.jit(do_not_specialize=["length", "tokens"])
def _norm_rope(
    qkv, q_gain, k_gain, cos, sin, keys, values, table, length, tokens, eps,
    TOKENS: tl.constexpr, HEADS: tl.constexpr, PADDED_HEADS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    DIM: tl.constexpr = HEADS * WIDTH
    token = tl.program_id(0).to(tl.int64) * TOKENS + tl.arange(0, TOKENS)[:, None, None]
    part = tl.program_id(1)  # 0 for the queries and 1 for the keys
    heads = tl.arange(0, PADDED_HEADS)[None, :, None]
    channels, inside = heads * WIDTH + tl.arange(0, WIDTH), (heads < HEADS) & (token < tokens)
    source = qkv + (token * 3 + part) * DIM + channels
    x = tl.load(source, inside, 0.0).to(tl.float32)
    squares = tl.sum(tl.sum(x * x, 2), 1)[:, None, None]
    gain = q_gain if part == 0 else k_gain
    x *= tl.rsqrt(squares / DIM + eps) * tl.load(gain + channels, heads < HEADS, 0.0).to(tl.float32)

    pairs = token * (WIDTH // 2) + tl.arange(0, WIDTH // 2)
    c, s = tl.load(cos + pairs, token < tokens), tl.load(sin + pairs, token < tokens)
    u, v = tl.split(tl.reshape(x, [TOKENS, PADDED_HEADS, WIDTH // 2, 2]))
    rotated = tl.reshape(tl.join(u * c - v * s, u * s + v * c), x.shape)
    store(source, rotated, inside)

    if table is not None:
        place = length + token
        target = (tl.load(table + place // PAGE, token < tokens).to(tl.int64) * PAGE + place % PAGE) * DIM + channels
        if part == 1:
            store(keys + target, rotated, inside)
        else:  # The queries' program has nothing of its own to store, so it copies the values.
            store(values + target, tl.load(source + 2 * DIM, inside).to(tl.float32), inside)


def norm_rope(
    qkv: Tensor, gains: Sequence[Tensor], cos: Tensor, sin: Tensor, eps: float, cache: PagedKeys | None = None
) -> None:
    """Normalise and rotate the queries and keys of qkv (tokens, 3, heads, head width), in place.

    The norm runs over all heads, with the queries' gain and the keys'. `cos` and `sin` are (tokens, head width / 2).
    With a cache, the keys and values are also written after its last token.
    """
    tokens, _, heads, width = qkv.shape
    tensors, dim, pairs = (qkv, *gains, cos, sin), (heads * width,), (tokens, width // 2)
    if (shapes := [tuple(tensor.shape) for tensor in tensors]) != [(tokens, 3, heads, width), dim, dim, pairs, pairs]:
        raise ValueError(f"the shapes of qkv, the two gains, cos and sin do not agree: {shapes}")
    if not all(tensor.is_contiguous() for tensor in tensors):
        raise ValueError("qkv, the gains, cos and sin must be contiguous")
    if cache is not None:
        cache.check(qkv, cache.length + tokens)
    padded = triton.next_power_of_2(heads)
    step = max(1, TILE // (padded * width))
    _norm_rope[triton.cdiv(tokens, step), 2](
        qkv, *gains, cos, sin, *(cache or (None, None, None, 0)), tokens, eps,
        TOKENS=step, HEADS=heads, PADDED_HEADS=padded, WIDTH=width, num_warps=8, enable_fp_fusion=True,
    )  # fmt: skip
