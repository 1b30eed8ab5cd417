"""The quickest form of a pretrained model's weights."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from worldloom.heap import trim_heap

BLOCK = 64  # inputs that are mixed with each other before they are rounded
ROWS = 64  # of a matrix that are converted at once, so that they stay in the cache
MOST_WEIGHT = 63  # With a larger one, the 16-bit sums of an x86 without VNNI can overflow.


def quickest_dtype(device: torch.device) -> torch.dtype:
    """Choose bfloat16 only where the hardware has instructions for it. Elsewhere it is many times slower."""
    native = device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32


def load_quick(loader: Any, folder: Path, device: torch.device) -> Any:
    """Load a model through one of transformers' Auto classes. On a CPU its matrices become 8-bit integers."""
    model = loader.from_pretrained(folder, local_files_only=True, dtype="auto").eval()
    if device.type != "cpu":
        return model.to(device, quickest_dtype(device))
    for name in [name for name, each in model.named_modules() if type(each) is nn.Linear]:
        if (linear := model.get_submodule(name)).in_features % BLOCK == 0:
            model.set_submodule(name, Int8Linear(linear))
            trim_heap()
    return model.float()


class Int8Linear(nn.Module):
    """A linear layer on ONNX Runtime's integer kernel, which is three times as quick as float32.

    A language model has a few inputs that are far larger than the rest, which would leave the rest no precision. So
    both the inputs and the weights are rotated, which spreads those out and leaves the product as it is.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = torch.empty(linear.in_features, linear.out_features, dtype=torch.int8)
        scale = torch.empty(linear.out_features)
        for first in range(0, linear.out_features, ROWS):
            some = slice(first, first + ROWS)
            rows = _rotated(linear.weight.detach()[some].float())
            scale[some] = rows.abs().amax(1).clamp(min=1e-12) / MOST_WEIGHT
            weight[:, some] = rows.div_(scale[some, None]).round_().to(torch.int8).T
        self._session, self.bias = _matmul(weight.numpy(), scale.numpy()), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        rows = _rotated(x.reshape(-1, x.shape[-1]))
        peaks = rows.abs().amax(1, keepdim=True).clamp(min=1e-12)  # The kernel has only one scale for all rows.
        y = torch.from_numpy(self._session.run(None, {"x": (rows / peaks).numpy()})[0]) * peaks
        return (y if self.bias is None else y + self.bias).view(*x.shape[:-1], -1)


def _hadamard(size: int) -> Tensor:
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), _hadamard(size // 2)) if size > 1 else torch.ones(1, 1)


_ROTATION = _hadamard(BLOCK) / math.sqrt(BLOCK)


def _rotated(rows: Tensor) -> Tensor:
    return (rows.reshape(-1, BLOCK) @ _ROTATION).view(rows.shape)


def _matmul(weight: np.ndarray, scale: np.ndarray) -> onnxruntime.InferenceSession:
    """The arrays are given beside the model, because a session keeps its model's bytes as well as its packed copy."""
    arrays, stubs = {"weight": weight, "scale": scale}, []
    for name, array in arrays.items():
        stub = TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
        stub.data_location = TensorProto.EXTERNAL
        stub.external_data.add(key="location", value=name)
        stubs.append(stub)
    node = helper.make_node("DynamicQuantizeMatMul", ["x", *arrays], ["y"], domain="com.microsoft")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(helper.make_graph([node], "linear", [x], [y], stubs), opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = torch.get_num_threads(), False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    options.add_external_initializers(list(arrays), values)
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
