"""Which back end runs an expert's segments."""

import logging
from collections.abc import Sequence
from typing import cast

import torch

from worldloom.engine.attention import Attention
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.backends import Segments
from worldloom.engine.backends.fp8 import quantise_expert
from worldloom.engine.backends.tensorrt.workspace import Workspace
from worldloom.engine.block import Block
from worldloom.engine.config import ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.engine.transformer import Transformer
from worldloom.world.errors import InputError

log = logging.getLogger(__name__)

# A narrower model runs far ahead of real time on any GPU, and would only wait for the compiler.
LEAST_WIDTH_WORTH_COMPILING = 1024
# ONNX Runtime keeps a second copy of the weights.
MOST_WIDTH_FOR_ONNX = 1024


def onnx_by_default(config: ExpertConfig, device: torch.device, dtype: torch.dtype) -> bool:
    """It measures faster on a CPU. Timing it at each start would let two workers round one world differently."""
    return device.type == "cpu" and dtype == torch.float32 and config.dim <= MOST_WIDTH_FOR_ONNX


def build_transformer(backend: str, expert: Expert, attention: Attention, precision: str = "auto") -> Transformer:
    fused = backend != "onnx" and not isinstance(attention, LibraryAttention)
    quantise_expert(expert, precision)
    backend, segments = choose_segments(backend, expert, fused)
    if not fused:
        return Transformer(expert, segments, attention, backend)
    from worldloom.engine.fused import FusedSegments, FusedTransformer, Projecting

    pairs = zip(cast(list[Block], expert.blocks), cast(Sequence[Projecting], segments), strict=True)
    return FusedTransformer(expert, [FusedSegments(block, inner) for block, inner in pairs], attention, backend)


def tensorrt_transformer(
    expert: Expert, weights: tuple[str, int], root: str | None, attention: Attention, precision: str, scratch: Workspace
) -> Transformer:
    from worldloom.engine.backends.tensorrt.runtime import tensorrt_segments
    from worldloom.engine.backends.tensorrt.store import Engines

    try:
        engines = Engines.of(expert, weights, precision, expert.device, root)
        return Transformer(expert, tensorrt_segments(expert, engines, scratch), attention, "tensorrt")
    except InputError as error:
        log.warning("falling back from TensorRT to --backend auto: %s", error)
        return build_transformer("auto", expert, attention, precision)


def choose_segments(name: str, expert: Expert, fused: bool = False) -> tuple[str, Sequence[Segments]]:
    """The name of the back end that is really used, and its segments."""
    if name == "onnx":
        if expert.device.type != "cpu" or expert.dtype != torch.float32:
            raise InputError("--backend onnx runs only in float32 on a CPU; choose another back end")
        from worldloom.engine.backends.onnx import onnx_segments

        return "onnx", onnx_segments(expert)
    worth_compiling = expert.device.type == "cuda" and expert.config.dim >= LEAST_WIDTH_WORTH_COMPILING
    if name == "compile" or (name == "auto" and worth_compiling):
        from worldloom.engine.backends.compiled import CompileError, compiled_segments

        try:
            return "compile", compiled_segments(expert, fused)
        except CompileError as error:
            if name == "compile":
                raise InputError(f"--backend compile does not work on this machine: {error}") from error
            log.warning("using plain PyTorch, which is slower, because torch.compile failed: %s", error)
    return "torch", cast(Sequence[Segments], list(expert.blocks))
