"""Building engines, one segment of one block at a time, so that the host holds one block's weights twice at most."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import onnx
from torch import Tensor

from worldloom.engine.backends.export import segment_graph, with_weights
from worldloom.engine.backends.tensorrt.quantise import with_fp8
from worldloom.engine.backends.tensorrt.store import MOST_FRAMES, MOST_TOKENS, SEGMENTS, Engines, import_tensorrt
from worldloom.engine.block import Block
from worldloom.engine.config import ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.world.errors import WorldloomError

USUAL_TEXT_ROWS, USUAL_FRAMES = 96, 4


class Builder:
    """Owns TensorRT's builder and its timing cache, and turns a segment's graph into an engine."""

    def __init__(self, config: ExpertConfig, usual_tokens: int) -> None:
        self._trt = trt = import_tensorrt()
        self._logger = trt.Logger(trt.Logger.WARNING)
        self._builder = trt.Builder(self._logger)
        # Every block has the same shapes, so the first one's search for kernels serves them all.
        self._timings = self._builder.create_builder_config().create_timing_cache(b"")
        rows, frames = (1, min(USUAL_TEXT_ROWS, config.text_len), config.text_len), (1, USUAL_FRAMES, MOST_FRAMES)
        self._tokens = (1, min(usual_tokens, MOST_TOKENS), MOST_TOKENS)
        self._sizes = {"text_keys": rows, "text_values": rows, "text_bias": rows, "actions": frames}

    def build(self, graph: onnx.ModelProto) -> bytes:
        trt = self._trt
        network = self._builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse(graph.SerializeToString()):
            errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
            raise WorldloomError(f"TensorRT cannot read a segment: {errors}")
        profile = self._builder.create_optimization_profile()
        for tensor in map(network.get_input, range(network.num_inputs)):
            if -1 in (shape := tuple(tensor.shape)):
                sizes = self._sizes.get(tensor.name, self._tokens)
                profile.set_shape(tensor.name, *([size if side == -1 else side for side in shape] for size in sizes))
        config = self._builder.create_builder_config()
        config.add_optimization_profile(profile)
        config.set_timing_cache(self._timings, False)
        if (plan := self._builder.build_serialized_network(network, config)) is None:
            raise WorldloomError("TensorRT could not build a segment; its own messages above say why")
        return bytes(plan)


def build_missing(
    expert: Expert, engines: Engines, builder: Builder, peaks: Sequence[Mapping[str, Tensor]] | None
) -> Iterator[None]:
    """Yields after each engine. The products that have `peaks` from a calibration are in FP8."""
    graphs = {segment: _numbered(segment_graph(expert.config, segment, expert.dtype)) for segment in SEGMENTS}
    for layer, segment in engines.missing(expert.config.layers):
        block = cast(Block, expert.blocks[layer])
        graph = with_fp8(graphs[segment], block, peaks[layer]) if peaks and peaks[layer] else graphs[segment]
        engines.write(layer, segment, builder.build(with_weights(graph, block)))
        yield


def _numbered(model: onnx.ModelProto) -> onnx.ModelProto:
    """Names that sort the outputs, since an engine promises no order for them."""
    for index, output in enumerate(model.graph.output):
        model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [f"output{index}"]))
        output.name = f"output{index}"
    return model
