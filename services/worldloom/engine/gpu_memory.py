"""How much memory a GPU has free."""

import logging

import pynvml
import torch

log = logging.getLogger(__name__)


def free_bytes(device: torch.device) -> int | None:
    """The bytes that are free on a GPU, or None for a CPU."""
    if device.type != "cuda":
        return None
    torch.cuda.empty_cache()
    try:
        # By UUID, since NVML's numbering ignores CUDA_VISIBLE_DEVICES.
        return _nvml_free_bytes(f"GPU-{torch.cuda.get_device_properties(device).uuid}")
    except pynvml.NVMLError as error:
        log.info("NVML does not report the memory of %s (%s), so PyTorch is asked", device, error)
        return torch.cuda.mem_get_info(device)[0]


def _nvml_free_bytes(uuid: str) -> int:
    pynvml.nvmlInit()
    try:
        return pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(uuid)).free
    finally:
        pynvml.nvmlShutdown()
