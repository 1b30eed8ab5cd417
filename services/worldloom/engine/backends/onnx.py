"""The segments in ONNX Runtime, on a CPU."""

from collections.abc import Callable
from typing import cast

import onnx
import torch
from torch import Tensor

from worldloom.engine.backends.export import SEGMENTS, argument_names, segment_graph, with_weights
from worldloom.engine.backends.onnx_session import onnx_function
from worldloom.engine.block import Block
from worldloom.engine.expert import Expert


class OnnxSegments:
    """Owns an ONNX Runtime session for each segment of one block."""

    def __init__(self, graphs: dict[str, onnx.ModelProto], block: Block) -> None:
        self._runs = {segment: _compiled(segment, with_weights(graph, block)) for segment, graph in graphs.items()}

    def before_attention(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        return self._runs["before_attention"](*arguments)

    def keys_values(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        return self._runs["keys_values"](*arguments)

    def after_attention(self, *arguments: Tensor) -> Tensor:
        return self._runs["after_attention"](*arguments)[0]


def onnx_segments(expert: Expert) -> list[OnnxSegments]:
    graphs = {segment: segment_graph(expert.config, segment, torch.float32) for segment in SEGMENTS}
    *inner, last = cast(list[Block], expert.blocks)
    without_keys_values = {segment: graph for segment, graph in graphs.items() if segment != "keys_values"}
    return [*(OnnxSegments(without_keys_values, block) for block in inner), OnnxSegments(graphs, last)]


def _compiled(segment: str, graph: onnx.ModelProto) -> Callable[..., tuple[Tensor, ...]]:
    return onnx_function(graph, {value.name: argument_names(segment).index(value.name) for value in graph.graph.input})
