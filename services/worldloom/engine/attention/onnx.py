"""Attention by ONNX Runtime's blocked CPU kernel."""

import torch
from onnx import TensorProto, helper
from torch import Tensor

from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.backends.onnx_session import onnx_function
from worldloom.engine.cache import Cache


class OnnxAttention(LibraryAttention):
    """Attends on a CPU, through an ONNX Runtime session that it owns."""

    name = "onnx"

    def __init__(self) -> None:
        node = helper.make_node("MultiHeadAttention", ["q", "k", "v"], ["out"], domain="com.microsoft", num_heads=1)
        *inputs, output = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (*"qkv", "out"))
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph([node], "attention", inputs, [output])
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        self._run = onnx_function(model, {"q": 0, "k": 1, "v": 2})

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache | None, layer: int) -> Tensor:
        if cache is not None and cache.length:
            # The kernel needs its keys laid out by head, and the one pass that does so also joins them.
            k, v = (
                torch.cat([cached.transpose(0, 1), own.transpose(0, 1)], 1).transpose(0, 1)
                for cached, own in zip(cache.read(layer, cache.length), (k, v), strict=True)
            )
        return self.unmasked(q, k, v)

    def unmasked(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Each head is one item of a batch."""
        return self._run(q.transpose(0, 1), k.transpose(0, 1), v.transpose(0, 1))[0].transpose(0, 1)
