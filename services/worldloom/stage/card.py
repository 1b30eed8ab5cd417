"""How much memory a GPU has free, and so what has to wait in host memory."""

import dataclasses
import logging

import pynvml
import torch

from worldloom.contract.options import StageOptions
from worldloom.model.source import ModelSource
from worldloom.stage.fit import Needs, denoiser_needs
from worldloom.stage.loading import choose_cache_dtype, choose_dtype
from worldloom.world.settings import MIN_MEMORY_BUDGET, ModelInfo

log = logging.getLogger(__name__)


def free_bytes(device: torch.device) -> int | None:
    """None for a CPU."""
    if device.type != "cuda":
        return None
    torch.cuda.empty_cache()
    try:
        # By UUID, since NVML's numbering ignores CUDA_VISIBLE_DEVICES.
        return _nvml_free_bytes(f"GPU-{torch.cuda.get_device_properties(device).uuid}")
    except pynvml.NVMLError as error:
        log.info("NVML does not report the memory of %s (%s), so PyTorch is asked", device, error)
        return torch.cuda.mem_get_info(device)[0]


def needs_of(
    source: ModelSource, model: ModelInfo, options: StageOptions, device: torch.device, offloaded: bool = False
) -> Needs:
    world = model.settings({"height": options.height, "width": options.width})
    if options.memory_budget is not None:
        most = model.max_latent_frames // world.chunk_length - 1
        world = dataclasses.replace(world, memory_budget=min(max(options.memory_budget, MIN_MEMORY_BUDGET), most))
    config = source.expert_config(world.variant)
    dtype, stored = choose_dtype(options.precision, device), choose_cache_dtype(options, device)
    return denoiser_needs(
        model, world, config, dtype, stored, ranks=options.gpus, offloaded=offloaded, fp8=options.precision == "fp8"
    )


def must_offload(
    source: ModelSource, model: ModelInfo, options: StageOptions, device: torch.device, besides: int = 0
) -> bool:
    """For `auto`: if the denoiser with the planned world, and so many bytes besides, would not fit."""
    if options.offload != "auto":
        return options.offload == "on"
    free = free_bytes(device)
    return free is not None and free < needs_of(source, model, options, device).total + besides


def _nvml_free_bytes(uuid: str) -> int:
    pynvml.nvmlInit()
    try:
        return pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(uuid)).free
    finally:
        pynvml.nvmlShutdown()
