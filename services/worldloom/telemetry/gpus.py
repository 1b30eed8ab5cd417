"""The memory and use of the GPUs that this process can see, from NVML."""

import contextlib

import pynvml
from prometheus_client.metrics_core import GaugeMetricFamily, Metric


def gpu_gauges() -> list[Metric]:
    """Return the gauges, or none without a driver. A figure that a card does not report, as under MIG, is left out."""
    labels = ("gpu", "product")
    used = GaugeMetricFamily("worldloom_gpu_memory_used_bytes", "Memory in use, by any process.", labels=labels)
    total = GaugeMetricFamily("worldloom_gpu_memory_total_bytes", "Memory on the card.", labels=labels)
    busy = GaugeMetricFamily("worldloom_gpu_busy_ratio", "Share of NVML's last period with a kernel on.", labels=labels)
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    try:
        for index in range(pynvml.nvmlDeviceGetCount()):
            with contextlib.suppress(pynvml.NVMLError):
                card = pynvml.nvmlDeviceGetHandleByIndex(index)
                names = (pynvml.nvmlDeviceGetUUID(card), pynvml.nvmlDeviceGetName(card))
                memory = pynvml.nvmlDeviceGetMemoryInfo(card)
                used.add_metric(names, memory.used)
                total.add_metric(names, memory.total)
                busy.add_metric(names, pynvml.nvmlDeviceGetUtilizationRates(card).gpu / 100)
    finally:
        pynvml.nvmlShutdown()
    return [used, total, busy]
