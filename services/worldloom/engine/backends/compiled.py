"""A block's segments through torch.compile, which fuses the work between the matrix products.

Each segment is compiled once, at warm-up, for any number of tokens, frames and text rows, and all blocks share the
code. Nothing is compiled after that: a call that the code does not fit runs in plain PyTorch, and the log says so.
"""

import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.engine.block import Block
from worldloom.engine.expert import Expert
from worldloom.engine.trials import fault_of

log = logging.getLogger(__name__)

# The fused attention kernels want an aligned bias, and the compiler would make other code for each remainder.
TEXT_ROWS_MULTIPLE = 16
TYPICAL_TOKENS, TYPICAL_TEXT_ROWS = 5824, 96  # what the kernels are tuned for
# This catches wrong code. Fused steps skip roundings, which moves some values to the next FP8 number.
TOLERANCE = 0.1


class CompileError(Exception):
    """torch.compile failed, or its code does not compute what the plain block does."""


class CompiledSegments:
    """Runs one block's segments through the code that was compiled at warm-up."""

    def __init__(self, block: Block) -> None:
        self._block = block

    def project(self, x: Tensor, modulation: Tensor) -> Tensor:
        return _run_only(_project)(self._block, x, modulation)

    def before_attention(self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        return _run_only(_before_attention)(self._block, x, modulation, cos, sin)

    def keys_values(self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        return self.before_attention(x, modulation, cos, sin)[1:]

    def after_attention(self, *arguments: Tensor) -> Tensor:
        x, attended, modulation, keys, values, bias, actions, action_index = arguments
        if self._block.config.text_len > 1 and (rows := -len(bias) % TEXT_ROWS_MULTIPLE):
            keys, values = F.pad(keys, (0, 0, 0, rows)), F.pad(values, (0, 0, 0, rows))
            bias = F.pad(bias, (0, rows), value=-1e9)
        if len(actions) == 1:  # The compiler takes a size of one for a constant.
            actions = actions.repeat(2, 1)
        inputs = (x, attended.contiguous(), modulation, keys, values, bias, actions, action_index.contiguous())
        return _run_only(_after_attention)(self._block, *inputs)


@torch.inference_mode()
def compiled_segments(expert: Expert, fused: bool) -> list[CompiledSegments]:
    """A fused transformer calls `project` in place of `before_attention`. Raises CompileError."""
    blocks = cast(list[Block], expert.blocks)
    # Blocks share code only if the same products are in FP8, so one block of each kind is compiled.
    kinds = {tuple(map(type, block.modules())): block for block in blocks}
    for block in kinds.values():
        if fault := fault_of(functools.partial(_compile, expert, block, fused), TOLERANCE):
            raise CompileError(fault)
    return [CompiledSegments(block) for block in blocks]


def _compile(expert: Expert, block: Block, fused: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """Compile a block's segments by running them. Gives each result with the plain block's."""
    config = expert.config

    def example(*shape: int, free: int | None = 0, dtype: torch.dtype = torch.float32) -> Tensor:
        tensor = torch.randn(shape, device=expert.device).abs().to(dtype)
        if free is not None and shape[free] > 1:
            torch._dynamo.mark_dynamic(tensor, free)
        return tensor

    def compiled(function: Callable[..., Any], *tensors: Tensor) -> Any:
        return torch.compile(function, fullgraph=True, dynamic=False)(block, *tensors)

    tokens, heads, width, dtype = TYPICAL_TOKENS, config.heads, config.head_width, expert.dtype
    rows = TYPICAL_TEXT_ROWS if config.text_len > 1 else 1
    x, modulation = example(tokens, config.dim), example(6, config.dim, free=None)
    if fused:
        yield compiled(_project, x, modulation), block.project(x, modulation)
    else:
        before = (x, modulation, example(tokens, width // 2), example(tokens, width // 2))
        yield from zip(compiled(_before_attention, *before), block.before_attention(*before), strict=True)
    keys, values = (example(heads, rows, width, free=1, dtype=dtype) for _ in range(2))
    attended, bias = example(tokens, heads, width, dtype=dtype), example(rows, dtype=dtype)
    actions = example(4, config.dim, dtype=dtype)
    index = example(tokens, dtype=torch.long).zero_()
    after = (x, attended, modulation, keys, values, bias, actions, index)
    yield compiled(_after_attention, *after), block.after_attention(*after)


@functools.cache
def _run_only(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch._dynamo.run(function)


@functools.cache
def _report_fallback(segment: str) -> None:
    log.warning("%s met a call that was not compiled at warm-up; such calls run in plain PyTorch, slower", segment)


def _project(block: Block, x: Tensor, modulation: Tensor) -> Tensor:
    if not torch.compiler.is_compiling():
        _report_fallback("project")
    return block.project(x, modulation)


def _before_attention(block: Block, *tensors: Tensor) -> tuple[Tensor, ...]:
    if not torch.compiler.is_compiling():
        _report_fallback("before_attention")
    return block.before_attention(*tensors)


def _after_attention(block: Block, *tensors: Tensor) -> Tensor:
    if not torch.compiler.is_compiling():
        _report_fallback("after_attention")
    return block.after_attention(*tensors)
