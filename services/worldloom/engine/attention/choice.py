"""Which attention runs. On a GPU, `auto` takes the fastest of those that match the reference."""

import dataclasses
import functools
import logging
from collections.abc import Sequence

import torch

from worldloom.engine.attention import Attention
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.attention.trial import Trial
from worldloom.engine.config import ExpertConfig
from worldloom.engine.devices import kernel_obstacle, race, require
from worldloom.world.cost import Cost
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings

log = logging.getLogger(__name__)

# A rival must beat our kernel by this factor, so that noise does not make like workers choose differently.
CLEAR_LEAD = 1.03
# The sizes of a trial in Triton's interpreter, where the default world's would take hours.
INTERPRETED_TOKENS, INTERPRETED_LENGTH = 20, 150


@torch.inference_mode()
def choose_attention(
    name: str,
    config: ExpertConfig,
    cost: Cost,
    settings: Settings,
    device: torch.device,
    dtype: torch.dtype,
    stored: torch.dtype,
    ranks: int = 1,
) -> Attention:
    """`stored` is the dtype of the cache. An attention that is asked for by name is refused if it does not work."""
    on_cpu = device.type == "cpu"
    if name == "onnx":
        require("ONNX Runtime", None if on_cpu and dtype == torch.float32 else "it runs only in float32 on a CPU")
        from worldloom.engine.attention.onnx import OnnxAttention

        return OnnxAttention()
    if on_cpu and name in ("auto", "library"):
        return LibraryAttention()
    if name == "auto" and dtype == torch.float32:
        name = "library"
    if name != "library" and (obstacle := kernel_obstacle(device) or _unsuited(config)):
        require(f"--attention {name}", None if name == "auto" else obstacle)
        log.warning("using PyTorch's attention, because %s", obstacle)
        name = "library"
    if name == "cudnn" and (on_cpu or dtype != torch.bfloat16):
        require("--attention cudnn", "it needs bfloat16 on a GPU")

    budgets = range(1, settings.memory_budget + 1)
    lengths = [cost.cache_tokens(dataclasses.replace(settings, memory_budget=budget)) for budget in budgets]
    sizes = (INTERPRETED_TOKENS, INTERPRETED_LENGTH) if on_cpu else (cost.chunk_tokens(settings), lengths[-1])
    return best_attention(name, Trial(config, *sizes, device, dtype, stored, ranks), lengths)


def best_attention(name: str, trial: Trial, cache_lengths: Sequence[int]) -> Attention:
    """The named attention, or for `auto` the fastest, once it has passed the trial. cuDNN plans `cache_lengths`."""
    faults: dict[str, str] = {}
    passed: dict[str, Attention] = {}
    tried = {"auto": ("kernel", "cudnn", "library"), "cudnn": ("kernel", "cudnn")}.get(name, (name,))
    for rival in tried:
        try:
            attention = _build(rival, "kernel" in passed, trial, [trial.cache.length])
        except Exception as error:
            faults[rival] = str(error)
            continue
        if fault := trial.fault(attention):
            faults[rival] = fault
        else:
            passed[rival] = attention

    for rival in _by_speed(passed, trial) if name == "auto" else passed.keys() & {name}:
        try:
            attention = _build(rival, "kernel" in passed, trial, cache_lengths)
        except Exception as error:
            faults[rival] = str(error)
            continue
        for loser, fault in faults.items():
            log.warning("--attention %s does not work on this machine: %s", loser, fault)
        return attention
    reasons = "; ".join(f"{rival}: {fault}" for rival, fault in faults.items())
    raise InputError(
        f"--attention {name} does not work on this machine ({reasons}); try another, or another --precision"
    )


def _build(name: str, kernel_works: bool, trial: Trial, cache_lengths: Sequence[int]) -> Attention:
    if name == "library":
        return LibraryAttention()
    from worldloom.engine.attention.cudnn import CudnnOverKernel, CudnnOverLibrary
    from worldloom.engine.attention.kernel import KernelAttention

    if name == "kernel":
        return KernelAttention()
    cudnn = CudnnOverKernel() if kernel_works else CudnnOverLibrary()
    cudnn.plan(trial.q, cache_lengths)
    return cudnn


def _by_speed(rivals: dict[str, Attention], trial: Trial) -> list[str]:
    """The fastest comes first."""
    times = race({name: functools.partial(trial.attend, rival) for name, rival in rivals.items()}, trial.q.device)
    log.info("attention takes %s", ", ".join(f"{1e3 * time:.2f} ms with {name}" for name, time in times.items()))
    return sorted(times, key=lambda name: times[name] * (1 if name == "kernel" else CLEAR_LEAD))


def _unsuited(config: ExpertConfig) -> str | None:
    from worldloom_kernels.attention import HEAD_WIDTHS

    return None if config.head_width in HEAD_WIDTHS else f"the kernels take no heads of width {config.head_width}"
