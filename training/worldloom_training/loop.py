"""A training loop that ends on time. On a GPU the whole step is one CUDA graph, because the networks are tiny."""

import logging
import math
import time
from collections.abc import Callable

import torch
from torch import Tensor

from worldloom.world.errors import WorldloomError
from worldloom_training import team
from worldloom_training.optimiser import Optimiser
from worldloom_training.precision import mixed_precision
from worldloom_training.progress import REPORT_SECONDS

log = logging.getLogger(__name__)

Losses = Callable[[], dict[str, Tensor]]  # draws its own batch; "loss" is minimised and the others are only shown


def optimise(
    name: str, losses: Losses, optimiser: Optimiser, deadline: float, save: Callable[[int], None], graphed: bool = True
) -> None:
    """Train until `deadline` on the monotonic clock, saving at each report. The rate falls to zero by the end.

    `save` is told the steps so far. `graphed` says that `losses` never waits for the host.
    """
    graphed &= optimiser.device.type == "cuda" and team.size() == 1

    def step() -> dict[str, Tensor]:
        with mixed_precision(optimiser.device):
            values = losses()
        optimiser.step(values["loss"])
        return {key: value.detach() for key, value in values.items()}

    run = _captured(step) if graphed else step
    burst, warm_up = (10, 200) if graphed else (1, 20)
    start = reported = time.monotonic()
    steps, left, recent = 0, 1.0, []
    while left > 0:
        steps += burst
        optimiser.set_pace(min(1.0, steps / warm_up) * min(1.0, left / 0.7))
        for _ in range(burst):
            values = run()
        recent.append({key: value.item() for key, value in values.items()})
        now = time.monotonic()
        # Every process must take the same pace, and stop at the same step.
        team.average([state := torch.tensor([(deadline - now) / max(deadline - start, 1e-9), recent[-1]["loss"]])])
        left, loss = state.tolist()
        if not math.isfinite(loss):
            raise WorldloomError(
                f"the {name}'s loss is not finite at step {steps}; run again to go on from the last save"
            )
        if left <= 0 or now - reported > REPORT_SECONDS:
            if team.leads():
                means = ", ".join(f"{key} {sum(each[key] for each in recent) / len(recent):.4f}" for key in values)
                log.info("%s: step %d, %.0f s left, %s", name, steps, max(0, deadline - now), means)
                save(steps)
            reported, recent = now, []


def _captured(step: Losses) -> Losses:
    # These steps compile and choose kernels. They change no weight, because the rate is still zero.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        values = step()

    def replay() -> dict[str, Tensor]:
        graph.replay()
        return values

    return replay
