"""A Wan transformer's files: the sizes in its config.json, and where each of its tensors goes in an Expert."""

import json
import math
from pathlib import Path
from typing import Any, cast

from worldloom.engine.config import PATCH
from worldloom.engine.expert import Expert
from worldloom.families.wan.weights import Slots, Weights
from worldloom.world.errors import InputError

# What config.json must give, and our names for the keys that we call otherwise.
_CONFIG_KEYS = ("dim", "ffn_dim", "num_heads", "num_layers", "freq_dim", "text_len", "out_dim", "eps")
_OUR_NAMES = {"num_heads": "heads", "num_layers": "layers", "out_dim": "channels"}


def read_sizes(path: Path, weights: Weights) -> dict[str, Any]:
    """The fields of ExpertConfig that every Wan transformer has."""
    try:
        stated = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON ({error}); download it again") from error
    for key in _CONFIG_KEYS:
        value = stated.get(key) if isinstance(stated, dict) else None
        if type(value) is not (float if key == "eps" else int) or not 0 < cast(float, value) < math.inf:
            raise InputError(f"{path} does not give a positive {key}; download it again")
    sizes = {_OUR_NAMES.get(key, key): stated[key] for key in _CONFIG_KEYS}
    return sizes | {"text_dim": weights.shape("text_embedding.0.weight", 2)[1]}


def wan_slots(expert: Expert) -> Slots:
    """Every parameter but the head's output layers, by its name and in its shape in the file."""
    config, slots = expert.config, Slots()
    for name, tensor in expert.named_parameters():
        if ".qkv." in name:
            for letter, part in zip("qkv", tensor.chunk(3), strict=True):
                slots[name.replace(".qkv.", f".{letter}.")] = (part,)
        elif name == "patch_embedding.weight":
            slots[name] = (tensor.view(config.dim, config.in_channels, 1, PATCH, PATCH),)
        elif not name.startswith("head.outputs"):
            slots[name] = (tensor[None] if name.endswith("modulation") else tensor,)
    return slots
