"""A model's folder with random weights, written from a manifest of its tensors' names and shapes."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from worldloom.engine.random_weights import fill_randomly

_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")  # of the layers that have a tensor


def write_random_checkpoint(manifest: dict[str, Any], small: Path, folder: Path, device: torch.device) -> None:
    """`small` is the model's test checkpoint, which gives the tokenizer and the places of config.json.

    All layers get the same values. A pickle stores those once, so 70 GB of experts take 2 GB of disk.
    """
    shutil.copytree(small, folder, ignore=shutil.ignore_patterns("*.pth", "*.pt", "*.safetensors"))
    for config in folder.rglob("config.json"):
        config.write_text(json.dumps(manifest["config"]))
    generator = torch.Generator(device).manual_seed(0)
    for entry in manifest["files"]:
        tensors: dict[str, Tensor] = {}
        for pattern, shape in (item for group in entry["groups"] for item in manifest["groups"][group].items()):
            values = torch.empty(shape, dtype=getattr(torch, entry["dtype"]), device=device)
            tensors |= dict.fromkeys(_names(pattern), fill_randomly(pattern, values, generator).cpu())
        path = folder / entry["path"]
        if path.suffix == ".safetensors":
            save_file({name: tensor.clone() for name, tensor in tensors.items()}, path)
        else:
            torch.save(tensors, path)


def _names(pattern: str) -> Iterator[str]:
    if not (span := _RANGE.search(pattern)):
        yield pattern
        return
    for layer in range(int(span[1]), int(span[2]) + 1):
        yield pattern.replace(span[0], str(layer))


def fast_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """WorldPlay2's, for Fast alone and as pickles. Its text encoder is cut to two layers, to fit on the card."""
    files = [entry for entry in manifest["files"] if entry["path"].startswith(("base/", "fast/"))]
    text = {_RANGE.sub("{0..1}", name): shape for name, shape in manifest["groups"]["t5"].items()}
    files = [entry | {"path": entry["path"].replace(".safetensors", ".pt")} for entry in files]
    return manifest | {"files": files, "groups": manifest["groups"] | {"t5": text}}
