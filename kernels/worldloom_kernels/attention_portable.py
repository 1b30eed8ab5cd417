"""Paged attention in plain Triton: for Blackwell, for float32 and an FP8 cache on Hopper, and for the interpreter."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from worldloom_kernels.pages import FP8, PAGE_TOKENS, PagedKeys

PAGE = tl.constexpr(PAGE_TOKENS)
LOG2_E = 1.4426950408889634


class Tiling(NamedTuple):
    """The kernel's launch configuration: queries and keys in a tile, warps, and pipeline stages."""

    queries: int
    keys: int  # divides a page
    warps: int
    stages: int


# The tilings are fixed, so that nothing is tuned while a world plays.
TILINGS = {torch.bfloat16: Tiling(128, 128, 8, 3), torch.float32: Tiling(32, 32, 8, 2)}


@triton.jit
def _row(table, token):
    """Return the pool's row that holds this token of the world."""
    page = token // PAGE
    return token + (tl.load(table + page) - page) * PAGE


@triton.jit
def _softmax_step(q, keys, values, row, column, room, state, scale, MASKED: tl.constexpr):
    """Take one step of the running softmax, over the keys at `row`. Each query sees its first `room` keys."""
    weighted, total, peak = state
    k = keys.load([row, column])
    scores = tl.dot(q, k.to(q.dtype).T, input_precision="ieee")
    if MASKED:
        scores = tl.where(tl.arange(0, k.shape[0])[None, :] < room[:, None], scores, -float("inf"))
    new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
    weights = tl.exp2(tl.fma(scores, scale, -new_peak[:, None]))
    decay = tl.exp2(peak - new_peak)
    total = total * decay + tl.sum(weights, 1)
    v = values.load([row, column])
    weighted = tl.dot(weights.to(q.dtype), v.to(q.dtype), weighted * decay[:, None], input_precision="ieee")
    return weighted, total, new_peak


@triton.jit(do_not_specialize=["tokens", "length", "own_length"])
def _attend(
    queries, pool_keys, pool_values, own_keys, own_values, out, table, visible, tokens, length, own_length, scale,
    WIDEN: tl.constexpr,
):  # fmt: skip
    QUERIES: tl.constexpr = queries.block_shape[0]
    KEYS: tl.constexpr = pool_keys.block_shape[0]
    WIDTH: tl.constexpr = queries.block_shape[1]
    first, column = tl.program_id(0) * QUERIES, tl.program_id(1) * WIDTH
    q = queries.load([first, column])
    if WIDEN:
        q = q.to(tl.float32)
    if visible is None:
        seen = tl.full([QUERIES], 0, tl.int32) + length
        least, most = length, length
    else:
        seen = tl.load(visible + tl.minimum(first + tl.arange(0, QUERIES), tokens - 1))
        least, most = tl.min(seen), tl.max(seen)

    state = (
        tl.zeros([QUERIES, WIDTH], tl.float32),
        tl.zeros([QUERIES], tl.float32),
        tl.full([QUERIES], -float("inf"), tl.float32),
    )
    whole = least // KEYS * KEYS
    for start in tl.range(0, whole, KEYS):
        state = _softmax_step(q, pool_keys, pool_values, _row(table, start), column, seen, state, scale, False)
    for start in tl.range(whole, most, KEYS, num_stages=1):
        state = _softmax_step(q, pool_keys, pool_values, _row(table, start), column, seen - start, state, scale, True)
    if own_keys is not None:
        whole = own_length // KEYS * KEYS
        for start in tl.range(0, whole, KEYS):
            state = _softmax_step(q, own_keys, own_values, start, column, seen, state, scale, False)
        if whole < own_length:
            room = tl.full([QUERIES], 0, tl.int32) + (own_length - whole)
            state = _softmax_step(q, own_keys, own_values, whole, column, room, state, scale, True)

    weighted, total, _ = state
    out.store([first, column], (weighted / total[:, None]).to(out.dtype))


def launch(q: Tensor, cache: PagedKeys, own: tuple[Tensor, Tensor] | None, visible: Tensor | None, out: Tensor) -> None:
    tokens, heads, width = q.shape
    interpreted = triton.knobs.runtime.interpret
    # The interpreter is slow for each tile, so it gets the largest ones.
    tiling = TILINGS[torch.bfloat16 if interpreted else q.dtype]
    if visible is not None and cache.keys.dtype == FP8 and not interpreted:  # Wider tiles spill on Hopper.
        tiling = tiling._replace(keys=min(tiling.keys, 64))

    def tiles(tensor: Tensor, rows: int = tiling.keys) -> TensorDescriptor:
        # A descriptor addresses in 64 bits, reads zeros past the last row and writes nothing there.
        return TensorDescriptor(tensor, [len(tensor), heads * width], [tensor.stride(0), 1], [rows, width])

    own_keys, own_values = map(tiles, own) if own else (None, None)
    _attend[triton.cdiv(tokens, tiling.queries), heads](
        tiles(q, tiling.queries), tiles(cache.keys), tiles(cache.values), own_keys, own_values,
        tiles(out, tiling.queries), cache.table, visible, tokens, cache.length, len(own[0]) if own else 0,
        LOG2_E * width**-0.5, WIDEN=interpreted,  # the interpreter multiplies bfloat16 wrongly
        num_warps=tiling.warps, num_stages=tiling.stages, enable_fp_fusion=True,
    )  # fmt: skip
