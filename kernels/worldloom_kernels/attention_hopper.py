"""Paged attention for Hopper (H100, H200, H20), in Gluon, Triton's explicit dialect.

The Triton compiler leaves the tensor cores idle during each softmax. Here one warp loads tiles while two warp groups,
with 64 queries each, take turns on the tensor cores, and each overlaps a tile's softmax with the previous tile's
product. The schedule is that of FlashAttention-3 (Shah et al., 2024).

A program visits its key tiles in this order, so that those which need a mask come first:
the last tile of the chunk's own keys, the cache's pages from last to first, then the other own tiles.
"""

from functools import cache as memoize

import torch
import triton
from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma,
    warpgroup_mma_wait,
)
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from worldloom_kernels.attention_portable import LOG2_E
from worldloom_kernels.pages import PAGE_TOKENS, PagedKeys

WIDTH = gl.constexpr(128)
KEYS = gl.constexpr(PAGE_TOKENS)
GROUP = gl.constexpr(64)  # queries of one warp group
QUERIES = gl.constexpr(128)
STAGES = gl.constexpr(2)

SHARED = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2)
PRODUCT = gl.constexpr(gl.NVMMADistributedLayout(version=[3, 0], warps_per_cta=[4, 1], instr_shape=[16, 128, 16]))
OPERAND = gl.constexpr(gl.DotOperandLayout(0, PRODUCT.value, 2))

# Renamed after Triton 3.6.
_start_load = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
_start_store = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global


@gluon.jit
def _barriers(COUNT: gl.constexpr, ARRIVALS: gl.constexpr):
    barriers = gl.allocate_shared_memory(gl.int64, [COUNT, 1], mbarrier.MBarrierLayout())
    for i in gl.static_range(COUNT):
        mbarrier.init(barriers.index(i), count=ARRIVALS)
    return barriers


@gluon.jit
def _ring(source, SLOTS: gl.constexpr, READERS: gl.constexpr):
    """Allocate a ring of tiles in shared memory, with barriers that say when each is full and when it is free."""
    shape: gl.constexpr = [SLOTS, source.block_type.shape[0], WIDTH]
    return gl.allocate_shared_memory(source.dtype, shape, source.layout), _barriers(SLOTS, 1), _barriers(SLOTS, READERS)


@gluon.jit
def _fill(ring, step, source, row, column):
    tiles, full, free = ring
    slot = step % tiles.shape[0]
    mbarrier.wait(free.index(slot), (step // tiles.shape[0] & 1) ^ 1)
    mbarrier.expect(full.index(slot), source.block_type.nbytes)
    _start_load(source, [row, column], full.index(slot), tiles.index(slot))


@gluon.jit
def _take(ring, step):
    tiles, full, _ = ring
    slot = step % tiles.shape[0]
    mbarrier.wait(full.index(slot), step // tiles.shape[0] & 1)
    return tiles.index(slot)


@gluon.jit
def _release(ring, step):
    tiles, _, free = ring
    mbarrier.arrive(free.index(step % tiles.shape[0]))


@gluon.jit
def _plan(job, sizes, PREFILL: gl.constexpr):
    """Return what one job covers. A job is one block of queries of one head.

    The values are its first query, its column, its cache pages, how many of those need no mask, and how many tiles the
    chunk's own keys take.
    """
    visible, tokens, length, own_length, _ = sizes
    blocks = gl.cdiv(tokens, QUERIES)
    first = (blocks - 1 - job % blocks) * QUERIES
    if PREFILL:
        least, most = gl.load(visible + first), gl.load(visible + gl.minimum(first + QUERIES, tokens) - 1)
        own = 0
    else:
        least, most = length, length
        own = gl.cdiv(own_length, KEYS)
    return first, job // blocks * WIDTH, gl.cdiv(most, KEYS), least // KEYS, own


@gluon.jit
def _load(sources, table, rings, sizes, PREFILL: gl.constexpr):
    """Run the producer warp, which loads query, key and value tiles in the order in which they are consumed."""
    queries, pool_keys, pool_values, own_keys, own_values = sources
    q_ring, k_ring, v_ring = rings
    step, q_step = 0, 0
    for job in range(gl.program_id(0), sizes[4], gl.num_programs(0)):
        first, column, pages, _, own = _plan(job, sizes, PREFILL)
        for group in gl.static_range(2):
            _fill(q_ring, q_step + group, queries, first + group * GROUP, column)
        q_step += 2
        if not PREFILL:
            _fill(k_ring, step, own_keys, (own - 1) * KEYS, column)
            _fill(v_ring, step, own_values, (own - 1) * KEYS, column)
            step += 1
        for i in range(pages):
            row = gl.load(table + pages - 1 - i) * KEYS
            _fill(k_ring, step, pool_keys, row, column)
            _fill(v_ring, step, pool_values, row, column)
            step += 1
        if not PREFILL:
            for i in range(own - 1):
                _fill(k_ring, step, own_keys, i * KEYS, column)
                _fill(v_ring, step, own_values, i * KEYS, column)
                step += 1


@gluon.jit
def _softmax(scores, total, peak, scale, room):
    """Take one step of the running softmax. Each query sees its first `room` keys, or all if that is None."""
    if room is not None:
        # Bits 1 and 2 of a key's index come from the thread. The rest are constants, and so take no registers.
        keys = gl.arange(0, KEYS, gl.SliceLayout(0, PRODUCT))[None, :]
        scores = gl.where((keys & ~6) < room[:, None] - (keys & 6), scores, -float("inf"))
    new_peak = gl.maximum(peak, gl.max(scores, 1) * scale)
    weights = gl.exp2(scores * scale - new_peak[:, None])
    decay = gl.exp2(peak - new_peak)
    return weights, total * decay + gl.sum(weights, 1), new_peak, decay


@gluon.jit
def _pack(weights):
    """Pack pairs of bfloat16 into integers.

    Carried round a loop as floats, each pair would be split and joined again.
    """
    asm: gl.constexpr = "cvt.rn.bf16x2.f32 $0, $3, $2; mov.b32 $1, 0;"
    return gl.inline_asm_elementwise(asm, "=r,=r,r,r", [weights], gl.int32, is_pure=True, pack=2)


@gluon.jit
def _unpack(pairs):
    weights = gl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r,r", [pairs], gl.bfloat16, is_pure=True, pack=2)
    return gl.convert_layout(weights, OPERAND)


@gluon.jit
def _wait_for_turn(ME: gl.constexpr):
    """Wait at hardware barrier 8 + ME, which both warp groups count on. Triton itself uses the first four."""
    gl.inline_asm_elementwise("bar.sync 9, 256;" if ME else "bar.sync 8, 256;", "=r", [], gl.int32, False, 1)


@gluon.jit
def _pass_turn(ME: gl.constexpr):
    gl.inline_asm_elementwise("bar.arrive 8, 256;" if ME else "bar.arrive 9, 256;", "=r", [], gl.int32, False, 1)


@gluon.jit
def _advance(q, rings, step, state, scale, room, ME: gl.constexpr):
    """Score the keys of `step` and add up the values of the step before."""
    _, k_ring, v_ring = rings
    weighted, pairs, total, peak = state
    k, v = _take(k_ring, step), v_ring[0].index((step - 1) % STAGES)
    _wait_for_turn(ME)
    blank = gl.zeros([GROUP, KEYS], gl.float32, PRODUCT)
    scores = warpgroup_mma(q, k.permute((1, 0)), blank, use_acc=False, is_async=True)
    weighted = warpgroup_mma(_unpack(pairs), v, weighted, is_async=True)
    _pass_turn(ME)
    scores = warpgroup_mma_wait(1, deps=[scores])
    _release(k_ring, step)
    weights, total, peak, decay = _softmax(scores, total, peak, scale, room)
    # The values are taken a step early, because this branch keeps the assembler from moving the wait below to before
    # the softmax.
    _take(v_ring, step)
    weighted = warpgroup_mma_wait(0, deps=[weighted])
    _release(v_ring, step - 1)
    return weighted * decay[:, None], _pack(weights), total, peak


@gluon.jit
def _compute(out, results, rings, sizes, scale, PREFILL: gl.constexpr, ME: gl.constexpr):
    """Run warp group ME, one of the two consumers, which attends with its 64 queries of every job."""
    q_ring, k_ring, v_ring = rings
    visible, tokens, length, own_length, jobs = sizes
    BY_QUERY: gl.constexpr = gl.SliceLayout(1, PRODUCT)
    step, q_step = 0, ME + 0
    if ME == 1:
        _pass_turn(ME)
    for job in range(gl.program_id(0), jobs, gl.num_programs(0)):
        first, column, pages, whole_pages, own = _plan(job, sizes, PREFILL)
        first += ME * GROUP
        zero = gl.zeros([GROUP], gl.int32, BY_QUERY)
        if PREFILL:
            seen = gl.load(visible + gl.minimum(first + gl.arange(0, GROUP, BY_QUERY), tokens - 1))
            room = seen - (pages - 1) * KEYS
            next_page = pages - 2
        else:
            seen = zero + length
            room = zero + (own_length - (own - 1) * KEYS)
            next_page = pages - 1
        end = step + pages + own

        q = _take(q_ring, q_step)
        blank = gl.zeros([GROUP, KEYS], gl.float32, PRODUCT)
        scores = warpgroup_mma(q, _take(k_ring, step).permute((1, 0)), blank, use_acc=False)
        _release(k_ring, step)
        # The peak starts finite because a query may see nothing of the first tiles.
        lowest = gl.full([GROUP], -1e30, gl.float32, BY_QUERY)
        weights, total, peak, _ = _softmax(scores, zero.to(gl.float32), lowest, scale, room)
        _take(v_ring, step)
        state = (blank, _pack(weights), total, peak)
        step += 1
        for i in range(next_page + 1 - whole_pages):
            state = _advance(q, rings, step, state, scale, seen - (next_page - i) * KEYS, ME)
            step += 1
        for unmasked in range(step, end):
            state = _advance(q, rings, unmasked, state, scale, None, ME)
        _release(q_ring, q_step)
        step, q_step = end, q_step + 2

        weighted, pairs, total, peak = state
        weighted = warpgroup_mma(_unpack(pairs), _take(v_ring, end - 1), weighted)
        tma.store_wait(0)
        _release(v_ring, end - 1)
        results.index(ME).store((weighted * (1 / total)[:, None]).to(out.dtype))
        fence_async_shared()
        _start_store(out, [first, column], results.index(ME))
    if ME == 0:  # No barrier is left half counted.
        _wait_for_turn(ME)
    tma.store_wait(0)


@gluon.jit(do_not_specialize=["tokens", "length", "own_length", "jobs"])
def _attend(
    queries, pool_keys, pool_values, own_keys, own_values, out, table, visible, tokens, length, own_length, jobs, scale,
    PREFILL: gl.constexpr,
):  # fmt: skip
    sources = (queries, pool_keys, pool_values, own_keys, own_values)
    sizes = (visible, tokens, length, own_length, jobs)
    rings = (_ring(queries, 2, 1), _ring(pool_keys, STAGES, 2), _ring(pool_values, STAGES, 2))
    results = gl.allocate_shared_memory(out.dtype, [2, GROUP, WIDTH], out.layout)
    fence_async_shared()
    gl.warp_specialize(
        [
            (_compute, (out, results, rings, sizes, scale, PREFILL, 0)),
            (_compute, (out, results, rings, sizes, scale, PREFILL, 1)),
            (_load, (sources, table, rings, sizes, PREFILL)),
        ],
        [4, 1],  # the warps of the second and third partitions
        [232, 40],  # the registers of each of their threads
    )


@memoize
def _multiprocessors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count


def launch(q: Tensor, cache: PagedKeys, own: tuple[Tensor, Tensor] | None, visible: Tensor | None, out: Tensor) -> None:
    tokens, heads, width = q.shape

    def tiles(tensor: Tensor, rows: int = PAGE_TOKENS) -> TensorDescriptor:
        return TensorDescriptor(tensor, [len(tensor), heads * width], [tensor.stride(0), 1], [rows, width], SHARED)

    keys, values = tiles(cache.keys), tiles(cache.values)
    # Warp partitions cannot be handed None, so an argument that goes unread repeats another.
    own_keys, own_values = map(tiles, own) if own else (keys, values)
    jobs = triton.cdiv(tokens, QUERIES.value) * heads
    _attend[(min(jobs, _multiprocessors(q.device)),)](
        tiles(q, GROUP.value), keys, values, own_keys, own_values, tiles(out, GROUP.value),
        cache.table, cache.table if visible is None else visible,
        tokens, cache.length, len(own[0]) if own else 0, jobs, LOG2_E * width**-0.5,
        PREFILL=own is None, num_warps=4, enable_fp_fusion=True,
    )  # fmt: skip
