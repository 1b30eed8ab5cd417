"""Training computes in bfloat16 wherever the hardware has it. Where it does not, bfloat16 is far slower."""

import torch


def fast_dtype(device: torch.device) -> torch.dtype:
    native = device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    enabled = fast_dtype(device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)
