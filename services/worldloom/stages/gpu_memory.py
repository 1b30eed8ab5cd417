"""How much memory a GPU has free, and so what has to wait in host memory."""

import dataclasses
import logging

import pynvml
import torch

from worldloom.contract.options import StageOptions
from worldloom.families.base import ModelSource
from worldloom.stages.fit import Needs, denoiser_needs
from worldloom.stages.loading import choose_cache_dtype, choose_dtype
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings
from worldloom.world.spec import ModelSpec

log = logging.getLogger(__name__)

PLANNED_SETTINGS = ("height", "width", "chunk_length", "sink", "anchor", "guidance")  # These size a world's cache.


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


def planned_world(model: ModelSpec, options: StageOptions) -> Settings:
    """The world that memory is planned for: the default one, with any settings that the command knows."""
    world = model.settings({name: getattr(options, name) for name in PLANNED_SETTINGS})
    if options.memory_budget is None:
        return world
    most = model.max_latent_frames // world.chunk_length - 1
    return dataclasses.replace(world, memory_budget=min(max(options.memory_budget, MIN_MEMORY_BUDGET), most))


def needs_of(
    source: ModelSource, model: ModelSpec, options: StageOptions, device: torch.device, offloaded: bool = False
) -> Needs:
    world = planned_world(model, options)
    return denoiser_needs(
        model,
        world,
        source.expert_config(world.variant),
        choose_dtype(options.precision, device),
        choose_cache_dtype(options, device),
        ranks=options.gpus,
        offloaded=offloaded,
        precision=options.precision,
        # A job that outlasts the model's positions plays with the default budget, as a server's worlds do.
        job=options.memory_budget is not None and options.memory_budget <= world.memory_budget,
    )


def must_offload(
    source: ModelSource, model: ModelSpec, options: StageOptions, device: torch.device, besides: int = 0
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
