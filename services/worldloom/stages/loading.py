"""From a stage's options to a device and the sound model."""

import logging
import re
from pathlib import Path

import torch

from worldloom.engine.cuda_driver import check_convolution, driver_fault
from worldloom.families.base import Family
from worldloom.families.registry import find_family
from worldloom.model.sound import SoundModel
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError

log = logging.getLogger(__name__)


def choose_device(name: str, family: Family | None = None) -> torch.device:
    """`auto` takes a GPU if there is one. Otherwise it takes the CPU, unless the family needs a GPU."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,3}))?", name)):
        raise InputError(f"there is no device {name!r}; --device takes auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return torch.device(name)
    if not torch.cuda.is_available():
        return _cpu_instead(name, family)
    if (index := int(match[1] or 0)) >= torch.cuda.device_count():
        raise InputError(f"--device is {name}, but PyTorch finds {torch.cuda.device_count()} GPUs; use --device cpu")
    return torch.device("cuda", index)


def _cpu_instead(name: str, family: Family | None) -> torch.device:
    fault = driver_fault()
    why = fault or "there is no NVIDIA driver, or CUDA_VISIBLE_DEVICES hides its GPUs"
    if name != "auto":
        raise InputError(f"--device is {name}, but PyTorch finds 0 GPUs: {why}; or use --device cpu")
    if family:
        family.check_cpu(why)
    if fault:
        log.warning("using the CPU, because %s", fault)
    return torch.device("cpu")


def rank_device(options: StageOptions, rank: int) -> torch.device:
    first = choose_device(options.device, find_family(options))
    if first.type == "cpu":
        return first
    if first.index + options.gpus > (count := torch.cuda.device_count()):
        raise InputError(f"--gpus is {options.gpus}, from {first} on, but PyTorch finds {count} GPUs")
    return torch.device("cuda", first.index + rank)


def load_sound(options: StageOptions) -> SoundModel:
    folder = Path(options.model).expanduser()
    return SoundModel.load(folder if options.model != "pocket" and folder.is_dir() else None)


def set_up_gpu(options: StageOptions, device: torch.device) -> None:
    torch.cuda.set_device(device)
    # Left to itself, PyTorch has cuDNN build an attention kernel for each new length, while a world plays.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.cudnn.allow_tf32 = options.precision != "float32"
    check_convolution(device)


def use_own_stream(device: torch.device, urgent: bool) -> None:
    """On one stream, frames would wait for all that the denoiser has queued. TensorRT also avoids the default one."""
    torch.cuda.synchronize(device)  # Another stage may have been loaded on this thread.
    torch.cuda.set_stream(torch.cuda.Stream(device, priority=-1 if urgent else 0))


def device_name(device: torch.device) -> str:
    return f"{device} {torch.cuda.get_device_name(device)}" if device.type == "cuda" else str(device)
