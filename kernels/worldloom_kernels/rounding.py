"""Casts that give the same result on a GPU and in Triton's interpreter."""

import triton
import triton.language as tl

from worldloom_kernels.pages import FP8_MAX

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
LIMIT = tl.constexpr(FP8_MAX)


@triton.jit
def store(target, x, inside):
    """Store float32 values in the target's format, rounded to the nearest. FP8 saturates."""
    dtype: tl.constexpr = target.dtype.element_ty
    if dtype.is_fp8():
        x = tl.clamp(x, -LIMIT, LIMIT)
    if INTERPRETED and not dtype.is_fp32():  # The interpreter's own cast cuts digits off, or loses their carry.
        CUT: tl.constexpr = 23 - dtype.fp_mantissa_width
        bits = x.to(tl.int32, bitcast=True)
        x = ((bits + (2 ** (CUT - 1) - 1) + (bits >> CUT & 1)) >> CUT << CUT).to(tl.float32, bitcast=True)
    tl.store(target, x.to(dtype), inside)
