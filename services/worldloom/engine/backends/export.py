"""A block's segments as ONNX graphs. Each is exported once with its weights as inputs, and then serves every layer."""

import contextlib
import hashlib
import inspect
import logging
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from worldloom.engine import block as block_source
from worldloom.engine import rope as rope_source
from worldloom.engine.block import Block
from worldloom.engine.config import ExpertConfig
from worldloom.engine.meta import without_weights

log = logging.getLogger(__name__)

SEGMENTS = ("before_attention", "keys_values", "after_attention")
OPSET = 20  # Later ones have an Attention operator, which in ONNX Runtime takes no mask for all queries at once.
WEIGHT_PREFIX = "weight:"


def segment_graph(config: ExpertConfig, segment: str, dtype: torch.dtype) -> onnx.ModelProto:
    """Its inputs are the segment's arguments by name, then the weights that it uses. Kept on disk between runs."""
    sources = "".join(inspect.getsource(module) for module in (block_source, rope_source, inspect.getmodule(_export)))  # type: ignore[arg-type]
    key = hashlib.sha256(f"{config}{dtype}{torch.__version__}{sources}".encode()).hexdigest()[:24]
    path = cache_folder() / "segments" / f"{segment}-{key}.onnx"
    with contextlib.suppress(Exception):  # Missing or damaged: export it again.
        onnx.checker.check_model(graph := onnx.load(path))
        return graph
    log.info("exporting %s to ONNX", segment)
    graph = _export(config, segment, dtype)
    with contextlib.suppress(OSError):  # A read-only home only costs time.
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(graph.SerializeToString())
        Path(file.name).replace(path)
    return graph


def with_weights(graph: onnx.ModelProto, block: Block) -> onnx.ModelProto:
    """A copy in which this block's weights are constants, so that a compiler can lay them out."""
    bound = onnx.ModelProto()
    bound.CopyFrom(graph)
    for value in [value for value in bound.graph.input if value.name.startswith(WEIGHT_PREFIX)]:
        weight = block.get_parameter(value.name.removeprefix(WEIGHT_PREFIX)).detach().cpu().contiguous()
        data = weight.view(torch.uint8).numpy().tobytes()
        bound.graph.initializer.add(
            name=value.name, data_type=value.type.tensor_type.elem_type, dims=weight.shape, raw_data=data
        )
        bound.graph.input.remove(value)
    return bound


def argument_names(segment: str) -> list[str]:
    """List a segment's arguments in the order of the call. A graph lacks those that its sizes do not use."""
    return list(inspect.signature(getattr(Block, segment)).parameters)[1:]


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "worldloom"


class _Segment(nn.Module):
    """One method of a block as a module of its own, which is what the exporter takes."""

    def __init__(self, block: Block, segment: str) -> None:
        super().__init__()
        self.block, self.segment = block, segment

    def forward(self, *arguments: Tensor) -> Any:
        return getattr(self.block, self.segment)(*arguments)


class _Weightless(nn.Module):
    """A segment that takes its weights as arguments, so that they stay out of the exported graph."""

    def __init__(self, segment: _Segment) -> None:
        super().__init__()
        names = [name for name, _ in segment.named_parameters()]
        self.run = lambda inputs, weights: torch.func.functional_call(
            segment, dict(zip(names, weights, strict=True)), inputs
        )

    def forward(self, inputs: list[Tensor], weights: list[Tensor]) -> Any:
        return self.run(tuple(inputs), weights)


def _export(config: ExpertConfig, segment: str, dtype: torch.dtype) -> onnx.ModelProto:
    with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
        with without_weights():
            block = Block(config).to(dtype).requires_grad_(False)
        names = argument_names(segment)
        examples = _examples(config, dtype)
        weights = {name: torch.empty(weight.shape, dtype=dtype) for name, weight in block.named_parameters()}
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        program = torch.onnx.export(
            _Weightless(_Segment(block, segment)).eval(),
            ([examples[name][0] for name in names], list(weights.values())),
            input_names=[*names, *(WEIGHT_PREFIX + name for name in weights)],
            dynamic_shapes=([examples[name][1] for name in names], [None] * len(weights)),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    used = {name for node in model.graph.node for name in node.input}
    for value in [value for value in model.graph.input if value.name not in used]:
        model.graph.input.remove(value)
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces
    return model


def _examples(config: ExpertConfig, dtype: torch.dtype) -> dict[str, tuple[Tensor, dict[int, Any] | None]]:
    """Give an example of each argument, and those of its dimensions that vary."""
    tokens, frames = Dim("tokens"), Dim("frames")
    some_rows, rows = (7, Dim("text_rows")) if config.text_len > 1 else (1, Dim.STATIC)
    heads, width = config.heads, config.head_width
    return {
        "x": (torch.zeros(11, config.dim), {0: tokens}),
        "modulation": (torch.zeros(6, config.dim), None),
        "cos": (torch.zeros(11, width // 2), {0: tokens}),
        "sin": (torch.zeros(11, width // 2), {0: tokens}),
        "attended": (torch.zeros(11, heads, width, dtype=dtype), {0: tokens}),
        "text_keys": (torch.zeros(heads, some_rows, width, dtype=dtype), {1: rows}),
        "text_values": (torch.zeros(heads, some_rows, width, dtype=dtype), {1: rows}),
        "text_bias": (torch.zeros(some_rows, dtype=dtype), {0: rows}),
        "actions": (torch.zeros(5, config.dim, dtype=dtype), {0: frames}),
        "action_index": (torch.zeros(11, dtype=torch.long), {0: tokens}),
    }
