"""Loading an expert. Its layers are fused, split and folded differently from the file's."""

import re
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from worldloom.engine.block import Block
from worldloom.engine.config import PATCH, ExpertConfig
from worldloom.engine.meta import without_weights
from worldloom.families.wan.checkpoint import read_sizes, wan_slots
from worldloom.families.wan.weights import Slots, Weights
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.samplers import FAST_SPANS, fast_sigmas

_BANK_BIASES = {"head.weight": "head.bias", "head.pdd_weight": "head.pdd_bias", "head.head.weight": "head.head.bias"}


def read_config(path: Path, weights: Weights, variant: str) -> ExpertConfig:
    widths = [weights.shape(f"memory_compress.blocks.{index}.conv.weight", 5)[0] for index in range(6)]
    return ExpertConfig(
        **read_sizes(path, weights),
        compressor_widths=(weights.shape("memory_compress.input_layer.weight", 2)[0], *widths),
        action_widths=weights.shape("action_in_cont.2.weight", 2)[::-1],
        predicts="displacement" if variant == "fast" else "velocity",
    )


def load_expert(
    weights: Weights, config: ExpertConfig, which: int, device: torch.device, dtype: torch.dtype
) -> MemoryExpert:
    """`which` is 0 for the high-noise expert and 1 for the low-noise one."""
    with without_weights():
        expert = MemoryExpert(config).cast(dtype).requires_grad_(False)
    spans = FAST_SPANS[2 * which : 2 * which + 2]
    bank = _bank_slots(weights, config, spans[-1][1] - spans[0][0])
    head = bank or head_slots(config)
    leftovers = ("head.head.weight", "head.head.bias") if config.predicts == "displacement" else ()
    weights.check(body_slots(expert) | head, leftovers)  # before any memory is taken
    expert.to_empty(device=device)
    weights.copy_into(body_slots(expert) | head)
    for name, (rows,) in zip(("weight", "bias"), head.values(), strict=True):
        if config.predicts == "displacement":
            rows = fold_head(merge_bank(rows, spans) if bank else rows, spans)
        for output, values in zip(expert.head.outputs, rows if leftovers else [rows], strict=True):
            getattr(output, name).copy_(values)
    return expert


def body_slots(expert: MemoryExpert) -> Slots:
    """All but the head's output layers."""
    slots = Slots()
    for name, (view,) in wan_slots(expert).items():
        if re.search(r"attn_blocks\.\d\.(gamma|\w+\.weight)", name):
            view = view[..., None, None]
        if ".action_from_" not in name:
            slots[name.replace(".gamma", ".norm.gamma").replace(".action_out.", ".img_action_mlp.2.")] = (view,)
    for index, block in enumerate(cast(list[Block], expert.blocks)):
        slots[f"blocks.{index}.img_action_mlp.0.weight"] = (block.action_from_x.weight, block.action_from_action.weight)
        slots[f"blocks.{index}.img_action_mlp.0.bias"] = (block.action_from_action.bias,)
    return slots


def head_slots(config: ExpertConfig) -> Slots:
    values = config.channels * PATCH**2
    if config.predicts == "displacement":
        return _linear_slots(("head.block_weight", "head.block_bias"), (2, 2 * values), config)
    return _linear_slots(("head.head.weight", "head.head.bias"), (values,), config)


def merge_bank(bank: Tensor, spans: tuple[tuple[int, int], ...]) -> Tensor:
    """One head for each interval becomes, for each span, rows of displacement and then rows of end velocity."""
    lengths, first = torch.tensor(fast_sigmas()).diff(), spans[0][0]
    heads = []
    for start, end in spans:
        displacement = torch.tensordot(lengths[start : end - 1], bank[start - first : end - 1 - first], 1)
        heads.append(torch.cat([displacement, bank[end - 1 - first]]))
    return torch.stack(heads)


def fold_head(heads: Tensor, spans: tuple[tuple[int, int], ...]) -> Tensor:
    """Displacement and end velocity become the one step from the noisy latent to the clean one."""
    displacement, velocity = heads.chunk(2, 1)
    sigmas = torch.tensor([fast_sigmas()[end - 1] for _, end in spans])
    return displacement - sigmas.view(-1, *[1] * (heads.ndim - 1)) * velocity


def _bank_slots(weights: Weights, config: ExpertConfig, intervals: int) -> Slots:
    if config.predicts != "displacement" or "head.block_weight" in weights.tensors:
        return {}
    ranks = {name: tensor.ndim for name, tensor in weights.tensors.items()}
    weight = next((name for name in _BANK_BIASES if ranks.get(name) == 3), None)
    if weight is None:
        return {}
    bias = next((name for name in _BANK_BIASES.values() if ranks.get(name) == 2), _BANK_BIASES[weight])
    return _linear_slots((weight, bias), (intervals, config.channels * PATCH**2), config)


def _linear_slots(names: tuple[str, str], rows: tuple[int, ...], config: ExpertConfig) -> Slots:
    return {names[0]: (torch.empty(*rows, config.dim),), names[1]: (torch.empty(rows),)}
