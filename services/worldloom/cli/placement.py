"""Which of one machine's GPUs each stage gets."""

import ctypes
import dataclasses
import re
from collections.abc import Collection

from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError


def place(options: StageOptions, decoder_gpus: int, stages: Collection[str], visible: int) -> dict[str, StageOptions]:
    """Return the options of each of the `stages` that start here, given the number of GPUs.

    The denoiser takes the first GPUs. With `--device auto` the decoder takes those that follow, as far as there are
    any, so that one world decodes while another denoises. The encoder joins the decoder's last.
    """
    wanted = {"encoder": 1, "denoiser": options.gpus, "decoder": decoder_gpus}
    placed = {stage: dataclasses.replace(options, gpus=wanted[stage]) for stage in stages}
    match = re.fullmatch(r"auto|cuda(?::([0-9]{1,3}))?", options.device)
    if not visible or not match:  # A stage refuses a device that it does not know.
        return placed
    first = int(match[1] or 0)
    denoising, decoding = (wanted[stage] if stage in stages else 0 for stage in ("denoiser", "decoder"))
    for flag, count in (("--gpus", denoising), ("--decoder-gpus", decoding)):
        if count > 1 and first + count > visible:
            raise InputError(f"{flag} is {count}, from cuda:{first} on, but PyTorch finds {visible} GPUs")
    end = min(denoising + decoding, visible) if options.device == "auto" else first + max(denoising, decoding)
    starts = {"denoiser": first, "decoder": end - decoding, "encoder": max(first, end - 1)}
    placed = {stage: dataclasses.replace(own, device=f"cuda:{starts[stage]}") for stage, own in placed.items()}
    if "encoder" in placed and options.offload == "auto" and starts["encoder"] >= first + denoising:
        placed["encoder"] = dataclasses.replace(placed["encoder"], offload="off")  # It is in no expert's way.
    return placed


def visible_gpus() -> int:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:  # With no driver, a router need not load torch to find out.
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
