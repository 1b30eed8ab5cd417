"""The segments in ONNX Runtime, on a CPU."""

import os
from collections.abc import Callable
from typing import cast

import onnx
import torch
from torch import Tensor

from worldloom.model.backends.export import SEGMENTS, argument_names, segment_graph, with_weights
from worldloom.model.block import Block
from worldloom.model.expert import Expert


class OnnxSegments:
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
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    # Each segment has its own threads, which would otherwise spin while the next one works.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Plans and arenas are kept for every shape ever seen, and prompts come in hundreds of lengths.
    options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    places = {value.name: argument_names(segment).index(value.name) for value in graph.graph.input}

    def run(*arguments: Tensor) -> tuple[Tensor, ...]:
        feed = {name: arguments[place].contiguous().numpy() for name, place in places.items()}
        return tuple(map(torch.from_numpy, session.run(None, feed)))

    return run
