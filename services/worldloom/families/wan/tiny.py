"""Loading a tiny decoder from one of TAEHV's files, which numbers its layers in one run."""

from typing import cast

import torch

from worldloom.engine.meta import without_weights
from worldloom.families.wan.weights import Slots, Weights
from worldloom.model.tiny_decoder import TinyDecoder, TinyLevel

LEVEL_STARTS = (3, 9, 15)


def load_tiny_decoder(
    weights: Weights, channels: int, patch: int, device: torch.device, dtype: torch.dtype
) -> TinyDecoder:
    decoder = empty_tiny_decoder(weights, channels, patch).to(dtype)
    weights.check(tiny_slots(decoder, weights), [name for name in weights.tensors if name.startswith("encoder.")])
    decoder.to_empty(device=device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights.copy_into(slots := tiny_slots(decoder, weights))
    for start, level in zip(LEVEL_STARTS, cast(list[TinyLevel], decoder.levels), strict=True):
        level.grow.weight.copy_(slots[f"decoder.{start + 4}.conv.weight"][0][-len(level.grow.weight) :])
    return decoder


def empty_tiny_decoder(weights: Weights, channels: int, patch: int) -> TinyDecoder:
    widths = [weights.shape(f"decoder.{layer}.weight", 4)[0] for layer in (1, *(start + 5 for start in LEVEL_STARTS))]
    with without_weights():
        return TinyDecoder(channels, widths, patch).requires_grad_(False)


def tiny_slots(decoder: TinyDecoder, weights: Weights) -> Slots:
    layers: dict[int, torch.nn.Module] = {1: decoder.first, 22: decoder.last}
    slots = Slots()
    for start, level in zip(LEVEL_STARTS, cast(list[TinyLevel], decoder.levels), strict=True):
        layers |= dict(enumerate(level.blocks, start)) | {start + 5: level.narrow}
        # A file may hold rows for more frames than the level makes. Its last rows are the ones in use.
        name, grow = f"decoder.{start + 4}.conv.weight", level.grow.weight
        slots[name] = (grow.new_empty(max(len(grow), weights.shape(name, 4)[0]), *grow.shape[1:]),)
    for number, layer in layers.items():
        slots |= {f"decoder.{number}.{name}": (tensor,) for name, tensor in layer.named_parameters()}
    return slots
