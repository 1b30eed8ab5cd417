"""What a device can run, and how long work takes on it."""

import importlib.util
import statistics
import time
from collections.abc import Callable, Mapping

import torch

from worldloom.world.errors import InputError


def kernel_obstacle(device: torch.device) -> str | None:
    """Why our Triton kernels cannot run here, or None if they can."""
    if importlib.util.find_spec("triton") is None:
        return "the triton package is not installed (in a clone of worldloom: pip install '.[kernels]')"
    import triton

    if device.type == "cpu":
        return None if triton.knobs.runtime.interpret else "there is no GPU (TRITON_INTERPRET=1 emulates one, slowly)"
    return None if torch.cuda.is_bf16_supported(including_emulation=False) else "this GPU has no bfloat16"


def require(flag: str, obstacle: str | None) -> None:
    if obstacle:
        raise InputError(f"{flag} cannot be used: {obstacle}")


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The dtype of a denoiser's weights, for a value of --precision."""
    wide = precision == "float32" or (precision == "auto" and device.type == "cpu")
    return torch.float32 if wide else torch.bfloat16


def choose_cache_dtype(precision: str, cache_precision: str, device: torch.device) -> torch.dtype:
    dtype = choose_dtype(precision, device)
    if cache_precision != "fp8":
        return dtype
    require("--cache-precision fp8", "it needs --precision bfloat16 or fp8" if dtype == torch.float32 else None)
    return torch.float8_e4m3fn


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def seconds(work: Callable[[], object], device: torch.device, repeats: int = 1) -> float:
    """The mean time of `repeats` runs, including work that a GPU has yet to finish."""
    _wait(device)
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    _wait(device)
    return (time.perf_counter() - started) / repeats


def race(rivals: Mapping[str, Callable[[], object]], device: torch.device, rounds: int = 5) -> dict[str, float]:
    """The median time of each, once warm. They take turns, because a GPU slows as it nears its power limit."""
    for work in rivals.values():
        work()
    repeats = {name: max(1, round(0.05 / seconds(work, device))) for name, work in rivals.items()}
    laps = [{name: seconds(work, device, repeats[name]) for name, work in rivals.items()} for _ in range(rounds)]
    return {name: statistics.median(lap[name] for lap in laps) for name in rivals}


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
