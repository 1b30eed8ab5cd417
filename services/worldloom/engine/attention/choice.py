"""Which attention runs. On a GPU, `auto` takes the fastest of those that match the reference."""

import functools
import logging
from collections.abc import Sequence

import torch

from worldloom.engine.attention import Attention
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.attention.packages import flash4_obstacle, sage_obstacle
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
# These serve only some calls. Our kernel serves the rest, or PyTorch if that does not work, so it is tried first.
PARTIAL = ("cudnn", "flash4", "sage")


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
    if name in PARTIAL and (on_cpu or dtype != torch.bfloat16):
        require(f"--attention {name}", "it needs bfloat16 on a GPU")

    lengths = cost.cache_lengths(settings)
    sizes = (INTERPRETED_TOKENS, INTERPRETED_LENGTH) if on_cpu else (cost.chunk_tokens(settings), lengths[-1])
    return best_attention(name, Trial(config, *sizes, device, dtype, stored, ranks), lengths)


def best_attention(name: str, trial: Trial, cache_lengths: Sequence[int]) -> Attention:
    """The named attention, or for `auto` the fastest, once it has passed the trial. cuDNN plans `cache_lengths`."""
    faults: dict[str, str] = {}
    passed: dict[str, Attention] = {}
    for rival in _rivals(name, trial):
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


def _rivals(name: str, trial: Trial) -> list[str]:
    """The attentions to try, in order. `auto` leaves out SageAttention, which changes results by more than rounding."""
    if name == "auto":
        return ["kernel", "cudnn", "library", *([] if flash4_obstacle(trial) else ["flash4"])]
    if name == "flash4":
        require("--attention flash4", flash4_obstacle(trial))
    if name == "sage":
        require("--attention sage", sage_obstacle())
    return ["kernel", name] if name in PARTIAL else [name]


def _build(name: str, kernel_works: bool, trial: Trial, cache_lengths: Sequence[int]) -> Attention:
    if name == "library":
        return LibraryAttention()
    if name == "flash4":
        from worldloom.engine.attention.flash4 import FEWEST_QUERIES, Flash4OverKernel, Flash4OverLibrary

        if len(trial.q) < FEWEST_QUERIES:  # The trial would not reach it, and a larger world would then compile it.
            raise InputError(f"it needs chunks of {FEWEST_QUERIES} tokens or more, and these have {len(trial.q)}")
        return Flash4OverKernel() if kernel_works else Flash4OverLibrary()
    if name == "sage":
        from worldloom.engine.attention.sage import SageOverKernel, SageOverLibrary

        return SageOverKernel() if kernel_works else SageOverLibrary()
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
