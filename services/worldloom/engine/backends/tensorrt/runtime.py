"""Running engines on torch's own buffers and its current stream."""

import copy
from typing import Any, cast

import torch
from torch import Tensor, nn

from worldloom.engine.backends.export import argument_names
from worldloom.engine.backends.fp8 import token_wise
from worldloom.engine.backends.tensorrt.store import MOST_TOKENS, SEGMENTS, Engines, import_tensorrt
from worldloom.engine.backends.tensorrt.workspace import Workspace
from worldloom.engine.expert import Expert
from worldloom.world.errors import InputError, WorldloomError

_BY_TOKEN = {"x", "cos", "sin", "attended", "action_index"}


class Engine:
    """Owns one segment's TensorRT engine and its execution context."""

    def __init__(self, runtime: Any, plan: bytes, segment: str, workspace: Workspace) -> None:
        trt = import_tensorrt()
        self._runtime, self._workspace = runtime, workspace  # The runtime must outlive its engines.
        self._engine = engine = runtime.deserialize_cuda_engine(plan)
        self._context = self._new_context()
        workspace.reserve(engine.device_memory_size_v2)
        dtypes = {trt.DataType.FLOAT: torch.float32, trt.DataType.BF16: torch.bfloat16}
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        outputs = sorted(name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT)
        self._inputs = {name: argument_names(segment).index(name) for name in names if name not in outputs}
        self._outputs = {
            name: (tuple(engine.get_tensor_shape(name))[1:], dtypes[engine.get_tensor_dtype(name)]) for name in outputs
        }

    def twin(self) -> "Engine":
        """Make a second context on the same weights. One that a CUDA graph has captured must never get other shapes."""
        twin = copy.copy(self)
        twin._context = self._new_context()
        return twin

    def _new_context(self) -> Any:
        strategy = import_tensorrt().ExecutionContextAllocationStrategy.USER_MANAGED
        if (context := self._engine and self._engine.create_execution_context(strategy)) is None:
            raise OSError("TensorRT cannot load it")
        return context

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        x, context, scratch = arguments[0], self._context, self._workspace.memory
        inputs = {name: arguments[place].contiguous() for name, place in self._inputs.items()}
        outputs = {name: x.new_empty(len(x), *shape, dtype=dtype) for name, (shape, dtype) in self._outputs.items()}
        context.set_device_memory(scratch.data_ptr(), len(scratch))
        for start in range(0, len(x), MOST_TOKENS):
            accepted = True
            for name, tensor in (inputs | outputs).items():
                part = tensor[start : start + MOST_TOKENS] if name in _BY_TOKEN or name in outputs else tensor
                accepted &= name in outputs or context.set_input_shape(name, tuple(part.shape))
                accepted &= context.set_tensor_address(name, part.data_ptr())
            stream = torch.cuda.current_stream(x.device).cuda_stream if x.is_cuda else 0
            if not (accepted and context.execute_async_v3(stream)):
                shapes = {name: tuple(tensor.shape) for name, tensor in inputs.items()}
                raise RuntimeError(f"TensorRT refused {shapes}")
        return tuple(outputs.values())


class TensorRtSegments:
    """Runs one block's segments as TensorRT engines."""

    def __init__(self, before: Engine, after: Engine) -> None:
        self._before, self._after = before, after

    def for_capture(self) -> "TensorRtSegments":
        return TensorRtSegments(self._before.twin(), self._after.twin())

    def before_attention(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        return self._before(*arguments)

    def keys_values(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        return self._before(*arguments)[1:]

    def after_attention(self, *arguments: Tensor) -> Tensor:
        return self._after(*arguments)[0]


def tensorrt_segments(expert: Expert, engines: Engines, workspace: Workspace) -> list[TensorRtSegments]:
    """Each block gives up its weights as its engines arrive, so the device never holds two copies of the expert.

    After an InputError the expert is unchanged, and another back end can take it.
    """
    if missing := engines.missing(expert.config.layers):
        raise InputError(f"{engines.path(*missing[0])} is missing; `worldloom compile` builds it")
    trt = import_tensorrt()
    runtime, segments = trt.Runtime(trt.Logger(trt.Logger.WARNING)), []
    for layer, block in enumerate(expert.blocks):
        loaded = []
        for segment in SEGMENTS:
            path = engines.path(layer, segment)
            try:
                loaded.append(Engine(runtime, path.read_bytes(), segment, workspace))
            except OSError as error:
                kind = WorldloomError if layer else InputError
                raise kind(f"{path}: {error}; delete it and run `worldloom compile` again") from error
        segments.append(TensorRtSegments(*loaded))
        for name in (*token_wise(expert.config), *(["action_from_action"] if expert.config.action_widths else [])):
            cast(nn.Module, block).get_submodule(name).to("meta")
        torch.cuda.empty_cache()  # TensorRT has its own allocator.
    return segments
