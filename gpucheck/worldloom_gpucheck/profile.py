"""Where a GPU's time goes."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from worldloom.engine.devices import seconds


def write_profile(work: Callable[[], object], device: torch.device, path: Path) -> None:
    """The kernels by their share of one run. What is left over, the device spent waiting for the host."""
    on_gpu = device.type == "cuda"
    with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as profiler:
        whole = seconds(work, device) * 1e6
    events = [
        (event.self_device_time_total if on_gpu else event.self_cpu_time_total, event.count, event.key)
        for event in profiler.key_averages()
    ]
    lines = [f"{sum(event[0] for event in events) / whole:6.1%} of {whole / 1e3:.1f} ms in all"]
    for time, count, name in sorted(events, reverse=True)[:30]:
        lines.append(f"{time / whole:6.1%} {count:5} x {name[:150]}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
