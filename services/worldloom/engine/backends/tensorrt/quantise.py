"""FP8 for TensorRT, which takes it from Q/DQ nodes whose scales are fixed when the engine is built."""

from collections.abc import Mapping

import onnx
import torch
from onnx import helper
from torch import Tensor

from worldloom.engine.backends.export import WEIGHT_PREFIX
from worldloom.engine.backends.fp8 import fp8_products, quantise_rows
from worldloom.engine.block import Block
from worldloom.engine.expert import Expert
from worldloom_kernels.pages import FP8, FP8_MAX, stored_as

# Room above the largest value seen. FP8 is a floating format, so it costs only the smallest values their digits.
HEADROOM = 2.0

_ONNX_TYPES = {
    torch.float32: onnx.TensorProto.FLOAT,
    torch.bfloat16: onnx.TensorProto.BFLOAT16,
    FP8: onnx.TensorProto.FLOAT8E4M3FN,
}


def watch_inputs(expert: Expert, precision: str) -> list[dict[str, Tensor]]:
    """For each block, the largest magnitude that each of its FP8 products has been given, as the expert runs."""

    def watch(block: torch.nn.Module, name: str, peaks: dict[str, Tensor]) -> None:
        def note(_layer: torch.nn.Module, inputs: tuple[Tensor, ...]) -> None:
            peak = inputs[0].abs().amax()
            peaks[name] = peak.maximum(peaks.get(name, peak))

        block.get_submodule(name).register_forward_pre_hook(note)

    found: list[dict[str, Tensor]] = [{} for _ in expert.blocks]
    for layer, block in enumerate(expert.blocks):
        for name in fp8_products(precision, layer, expert.config):
            watch(block, name, found[layer])
    return found


def with_fp8(graph: onnx.ModelProto, block: Block, peaks: Mapping[str, Tensor]) -> onnx.ModelProto:
    """A copy whose products take FP8: weights scaled for each output channel, and inputs by one scale from `peaks`."""
    model = onnx.ModelProto()
    model.CopyFrom(graph)
    layers = {f"{WEIGHT_PREFIX}{name}.weight": name for name in peaks}

    def constant(name: str, tensor: Tensor) -> str:
        data = tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()
        model.graph.initializer.add(name=name, data_type=_ONNX_TYPES[tensor.dtype], dims=tensor.shape, raw_data=data)
        return name

    zero, nodes = constant("fp8_zero", torch.zeros((), dtype=FP8)), []
    for node in model.graph.node:
        if node.op_type == "Gemm" and (name := layers.get(node.input[1])):
            weight = block.get_parameter(f"{name}.weight").detach()
            # The scales take the weights' dtype, which is how DequantizeLinear knows the dtype of its result.
            row_scales = quantise_rows(weight)[1].to(weight.dtype)
            rows = constant(f"{name}.rows", stored_as(FP8, weight.float() / row_scales))
            peak = peaks[name].float().clamp(min=1e-6)
            scale = constant(f"{name}.input_scale", (peak * HEADROOM / FP8_MAX).to(weight.dtype))
            scales = constant(f"{name}.row_scales", row_scales.flatten())
            nodes += [
                helper.make_node("QuantizeLinear", [node.input[0], scale, zero], [f"{name}.narrow"]),
                helper.make_node("DequantizeLinear", [f"{name}.narrow", scale, zero], [f"{name}.input"]),
                helper.make_node("DequantizeLinear", [rows, scales], [f"{name}.weight"], axis=0),
            ]
            model.graph.input.remove(next(value for value in model.graph.input if value.name == node.input[1]))
            node.input[:2] = [f"{name}.input", f"{name}.weight"]
        nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model
