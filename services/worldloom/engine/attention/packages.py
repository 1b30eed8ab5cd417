"""The attentions that come from optional packages, and what keeps each from being tried."""

from importlib.metadata import PackageNotFoundError, version

import torch

from worldloom.engine.attention.trial import Trial


def flash4_obstacle(trial: Trial) -> str | None:
    # By the distribution's name, because FlashAttention 2 installs a package of the same name.
    if not _major_version("flash-attn-4"):
        return "flash-attn-4 is not installed (in a clone of worldloom: pip install '.[flash4]')"
    if trial.cache.pool.dtype != torch.bfloat16:
        return "it needs a cache in bfloat16, like the queries"
    return None


def sage_obstacle() -> str | None:
    if _major_version("sageattention") < 2:
        return "SageAttention 2 is not installed (build it from its source: PyPI's 1.0.6 has no kernel for Hopper)"
    return None


def _major_version(distribution: str) -> int:
    """0 if it is not installed."""
    try:
        return int(version(distribution).partition(".")[0])
    except PackageNotFoundError:
        return 0
