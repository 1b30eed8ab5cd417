"""TensorRT's builder and runtime, played by ONNX Runtime on a CPU, since no real engine runs without a GPU.

An engine is its ONNX graph with the bounds of its shapes. Buffers are read and written at their addresses. Every
class takes its method names from the real library's, so a call that TensorRT does not have fails here too.
"""

import ctypes
import pickle
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import tensorrt_rtx as real

__version__ = "0.0"
Logger, DataType, TensorIOMode = real.Logger, real.DataType, real.TensorIOMode
NetworkDefinitionCreationFlag = real.NetworkDefinitionCreationFlag
ExecutionContextAllocationStrategy = real.ExecutionContextAllocationStrategy


def like(original, **members):
    assert not [name for name in members if not hasattr(original, name)]
    return SimpleNamespace(**members)


def shape_of(value):
    return tuple(side.dim_value or -1 for side in value.type.tensor_type.shape.dim)


def OnnxParser(network, logger):
    def parse(data):
        network.data, inputs = data, onnx.load_from_string(data).graph.input
        network.num_inputs = len(inputs)
        network.get_input = lambda index: like(real.ITensor, name=inputs[index].name, shape=shape_of(inputs[index]))
        return True

    return like(real.OnnxParser, parse=parse)


def Builder(logger):
    bounds = {}
    profile = like(real.IOptimizationProfile, set_shape=lambda name, least, _, most: bounds.update({name: most}))
    ignored = dict.fromkeys(["create_timing_cache", "set_timing_cache", "add_optimization_profile"], lambda *_: None)
    return like(
        real.Builder,
        create_network=lambda flags: SimpleNamespace(),
        create_optimization_profile=lambda: profile,
        create_builder_config=lambda: like(real.IBuilderConfig, **ignored),
        build_serialized_network=lambda network, config: pickle.dumps((network.data, bounds)),
    )


def Runtime(logger):
    return like(real.Runtime, deserialize_cuda_engine=load_engine)


def load_engine(plan):
    try:
        data, bounds = pickle.loads(plan)
    except pickle.UnpicklingError:
        return None
    graph = onnx.load_from_string(data).graph
    values, outputs = {v.name: v for v in [*graph.input, *graph.output]}, [v.name for v in graph.output]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, shapes, addresses, scratch = onnxruntime.InferenceSession(data, options), {}, {}, []

    def buffer(name, shape):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(values[name].type.tensor_type.elem_type)
        memory = (ctypes.c_char * (int(np.prod(shape)) * dtype.itemsize)).from_address(addresses[name])
        return np.frombuffer(memory, dtype).reshape(shape)

    def set_input_shape(name, shape):
        shapes[name] = shape
        return all(side <= most for side, most in zip(shape, bounds.get(name, shape), strict=True))

    def execute(stream):
        assert scratch[-1] >= len(data)
        results = session.run(outputs, {name: buffer(name, shape) for name, shape in shapes.items()})
        for name, result in zip(outputs, results, strict=True):
            buffer(name, result.shape)[:] = result
        return True

    context = like(
        real.IExecutionContext,
        set_device_memory=lambda memory, size: scratch.append(size),
        set_input_shape=set_input_shape,
        set_tensor_address=lambda name, memory: addresses.update({name: memory}) is None,
        execute_async_v3=execute,
    )
    return like(
        real.ICudaEngine,
        create_execution_context=lambda strategy: context,
        device_memory_size_v2=len(data),
        num_io_tensors=len(values),
        get_tensor_name=list(values)[::-1].__getitem__,
        get_tensor_mode=lambda name: TensorIOMode.OUTPUT if name in outputs else TensorIOMode.INPUT,
        get_tensor_shape=lambda name: shape_of(values[name]),
        get_tensor_dtype=lambda name: {onnx.TensorProto.FLOAT: DataType.FLOAT}[values[name].type.tensor_type.elem_type],
    )
