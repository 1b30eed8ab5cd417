"""How much of this CPU's matrix-multiply rate the denoiser turns into work that it cannot skip."""

import dataclasses
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch
from onnx import TensorProto, helper, numpy_helper

from worldloom.benchmark.figures import usable_cores
from worldloom.engine import devices
from worldloom.engine.backends.onnx_session import onnx_function
from worldloom.engine.config import ExpertConfig
from worldloom.families.worldplay2.architecture import RandomExperts
from worldloom.families.worldplay2.family import DEFAULTS
from worldloom.families.worldplay2.work import chunk_flops
from worldloom.stage_options import StageOptions
from worldloom.stages.denoiser.rehearsal import TEXT_ROWS, Rehearsal
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.world.settings import Settings

# WorldPlay2's proportions and head width, at a tenth of its width.
CONFIG = ExpertConfig(dim=512, ffn_dim=1376, heads=4, layers=8, text_dim=512, predicts="displacement")
SETTINGS = dataclasses.replace(DEFAULTS["fast"], height=256, width=448, memory_budget=16)
REMEMBERED = 8
MATRIX_SIDE = 2048


@dataclass(frozen=True)
class Efficiency:
    """The denoiser's rate of useful work, beside this CPU's rate for plain matrix products."""

    threads: int
    chunk_seconds: float
    denoiser_gflops: float
    matrix_gflops: dict[str, float]  # by library
    share: float  # of the fastest library's rate


def measure_efficiency(
    options: StageOptions, chunks: int = 3, config: ExpertConfig = CONFIG, settings: Settings = SETTINGS
) -> Efficiency:
    """Return medians. Matrix products are timed between the chunks, so that both run under the same load."""
    backend = options.backend if options.backend in ("torch", "onnx") else "auto"
    options = StageOptions(device="cpu", backend=backend, threads=options.threads or usable_cores())
    stage = DenoiserStage(options, RandomExperts(config, settings))
    world, products = Rehearsal(stage.family, settings), _matrix_products()
    stage.seconds(world.open, world.remember(range(REMEMBERED)))
    seconds, rates = [], []
    matrix_rates: dict[str, list[float]] = {library: [] for library in products}
    for chunk in range(REMEMBERED, REMEMBERED + chunks):
        seconds.append(stage.seconds(world.generate(chunk), world.remember(range(chunk, chunk + 1))))
        rates.append(chunk_flops(config, settings, chunk, TEXT_ROWS) / seconds[-1] / 1e9)
        for library, multiply in products.items():
            matrix_rates[library] += [_gflops(multiply) for _ in range(5)]
    rate, peaks = statistics.median(rates), {name: statistics.median(each) for name, each in matrix_rates.items()}
    return Efficiency(torch.get_num_threads(), statistics.median(seconds), rate, peaks, rate / max(peaks.values()))


def _matrix_products() -> dict[str, Callable[[], object]]:
    """Make a float32 product for each library at hand, since on some processors one is twice as fast as another."""
    left, right, out = torch.randn(3, MATRIX_SIDE, MATRIX_SIDE)
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("left", "out")]
    node = helper.make_node("MatMul", ["left", "right"], ["out"])
    graph = helper.make_graph([node], "product", ends[:1], ends[1:], [numpy_helper.from_array(right.numpy(), "right")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    run = onnx_function(model, {"left": 0})
    products: dict[str, Callable[[], object]] = {
        "PyTorch": lambda: torch.mm(left, right, out=out),
        "ONNX Runtime": lambda: run(left),
    }
    if torch.backends.mkldnn.is_available():
        products["oneDNN"] = lambda: torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return products


def _gflops(multiply: Callable[[], object]) -> float:
    return 2 * MATRIX_SIDE**3 / devices.seconds(multiply, torch.device("cpu")) / 1e9
