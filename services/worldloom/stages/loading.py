"""From a stage's options to a model and a device."""

import logging
import re
from pathlib import Path

import torch

from worldloom.contract.options import StageOptions
from worldloom.engine.cuda_driver import check_convolution, driver_fault
from worldloom.engine.devices import kernel_obstacle, require
from worldloom.engine.parallel.ranks import Ranks
from worldloom.families.base import ModelSource
from worldloom.families.worldplay2.layout import find_layout
from worldloom.families.worldplay2.source import WorldPlay2Source
from worldloom.model.autoencoder import Autoencoder
from worldloom.model.sound import SoundModel
from worldloom.model.wan_vae import WanVae
from worldloom.world.errors import InputError

log = logging.getLogger(__name__)

MOST_WIDTH_FOR_A_CPU = 1024  # At WorldPlay2's 5120, a CPU needs 140 GB for each rank.


def open_source(options: StageOptions) -> ModelSource:
    folder, base = Path(options.model).expanduser(), _path(options.base_dir)
    experts = (_path(options.high_noise_model), _path(options.low_noise_model))
    explicit = base is not None or any(experts)
    if (options.model == "pocket" and not explicit) or (folder / "pocket.json").is_file():
        from worldloom.families.pocket.source import SHIPPED, PocketSource

        if set(options.variant) - {"fast"}:
            raise InputError("pocket has only the variant 'fast'; the others need WorldPlay2's weights as --model")
        return PocketSource(SHIPPED if options.model == "pocket" else folder)
    if not folder.is_dir() and not (base and all(experts)):
        raise InputError(f"there is no model {options.model!r}; --model takes 'pocket' or a folder of weights")
    return WorldPlay2Source(find_layout(folder, tuple(dict.fromkeys(options.variant)), base, experts))


def choose_device(name: str, source: ModelSource | None = None) -> torch.device:
    """`auto` takes a GPU if there is one. Otherwise it takes the CPU, unless `source` is a model that needs a GPU."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,3}))?", name)):
        raise InputError(f"there is no device {name!r}; --device takes auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return torch.device(name)
    if not torch.cuda.is_available():
        return _cpu_instead(name, source)
    if (index := int(match[1] or 0)) >= torch.cuda.device_count():
        raise InputError(f"--device is {name}, but PyTorch finds {torch.cuda.device_count()} GPUs; use --device cpu")
    return torch.device("cuda", index)


def _cpu_instead(name: str, source: ModelSource | None) -> torch.device:
    fault = driver_fault()
    why = fault or "there is no NVIDIA driver, or CUDA_VISIBLE_DEVICES hides its GPUs"
    if name != "auto":
        raise InputError(f"--device is {name}, but PyTorch finds 0 GPUs: {why}; or use --device cpu")
    if isinstance(source, WorldPlay2Source):
        large = source.expert_config(next(iter(source.layout.experts))).dim > MOST_WIDTH_FOR_A_CPU
        if fault or large:
            raise InputError(f"WorldPlay2 needs a GPU, but {why}. To run it on the CPU all the same, use --device cpu")
    if fault:
        log.warning("using the CPU, because %s", fault)
    return torch.device("cpu")


def rank_device(options: StageOptions, rank: int) -> torch.device:
    first = choose_device(options.device, open_source(options))
    if first.type == "cpu":
        return first
    if first.index + options.gpus > (count := torch.cuda.device_count()):
        raise InputError(f"--gpus is {options.gpus}, from {first} on, but PyTorch finds {count} GPUs")
    return torch.device("cuda", first.index + rank)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Of the experts' weights."""
    wide = precision == "float32" or (precision == "auto" and device.type == "cpu")
    return torch.float32 if wide else torch.bfloat16


def choose_text_dtype(options: StageOptions, device: torch.device) -> torch.dtype:
    """On a GPU, that of the experts: a bfloat16 prompt alone takes float32 far past the vectors' tolerance."""
    return choose_dtype(options.precision, device) if device.type == "cuda" else torch.float32


def choose_cache_dtype(options: StageOptions, device: torch.device) -> torch.dtype:
    dtype = choose_dtype(options.precision, device)
    if options.cache_precision != "fp8":
        return dtype
    require("--cache-precision fp8", "it needs --precision bfloat16 or fp8" if dtype == torch.float32 else None)
    return torch.float8_e4m3fn


def load_autoencoder(source: ModelSource, options: StageOptions, device: torch.device) -> Autoencoder:
    autoencoder, asked = source.load_autoencoder(device), options.vae_precision == "bfloat16"
    by_default = options.vae_precision == "auto" and device.type == "cuda" and options.precision != "float32"
    if not isinstance(autoencoder, WanVae) or not (asked or by_default):
        return autoencoder
    if not (obstacle := kernel_obstacle(device)):
        from worldloom.model.wan_vae_fused import FusedWanVae, fused_fault

        obstacle = fused_fault(autoencoder, torch.bfloat16)
    # Ranks exchange rows of their activations, so they all need one dtype.
    if Ranks.current().least(int(not obstacle), device):
        return FusedWanVae(autoencoder.vae, torch.bfloat16)
    obstacle = obstacle or "another rank cannot run it"
    require("--vae-precision bfloat16", obstacle if asked else None)
    log.warning("the VAE runs in float32, which is slower, because the fused one cannot be used: %s", obstacle)
    return autoencoder


def load_sound(options: StageOptions) -> SoundModel:
    folder = Path(options.model).expanduser()
    return SoundModel.load(folder if options.model != "pocket" and folder.is_dir() else None)


def set_up_gpu(options: StageOptions, device: torch.device) -> None:
    torch.cuda.set_device(device)
    # Left to itself, PyTorch has cuDNN build an attention kernel for each new length, while a world plays.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.cudnn.allow_tf32 = options.precision != "float32"
    check_convolution(device)


def device_name(device: torch.device) -> str:
    return f"{device} {torch.cuda.get_device_name(device)}" if device.type == "cuda" else str(device)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _path(text: str | None) -> Path | None:
    return Path(text).expanduser() if text else None
