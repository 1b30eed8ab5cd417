"""Running a graph in ONNX Runtime on torch's own buffers."""

import os
from collections.abc import Callable, Mapping

import onnx
import torch
from torch import Tensor


def onnx_function(graph: onnx.ModelProto, places: Mapping[str, int]) -> Callable[..., tuple[Tensor, ...]]:
    """`places` gives the position in the call of each of the graph's inputs."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    # Each graph has its own threads, which would otherwise spin while the next one works.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Plans and arenas are kept for every shape ever seen, and prompts come in hundreds of lengths.
    options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])

    def run(*arguments: Tensor) -> tuple[Tensor, ...]:
        feed = {name: arguments[place].contiguous().numpy() for name, place in places.items()}
        return tuple(map(torch.from_numpy, session.run(None, feed)))

    return run
