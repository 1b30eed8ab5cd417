"""The denoiser's experts and its pool of pages, sized for the device."""

import dataclasses
import logging

import torch

from worldloom.contract.options import StageOptions
from worldloom.engine.attention.choice import choose_attention
from worldloom.engine.backends.choice import build_transformer, onnx_by_default, tensorrt_transformer
from worldloom.engine.backends.fp8 import quantise_expert
from worldloom.engine.backends.graphs import Buffers, GraphedSegments
from worldloom.engine.backends.tensorrt.workspace import Workspace
from worldloom.engine.cache import PagePool
from worldloom.engine.devices import require
from worldloom.engine.expert import Expert
from worldloom.engine.offload import SwappedPool, SwappedTransformer, SwappedWeights
from worldloom.engine.parallel.ranks import Ranks
from worldloom.engine.parallel.ulysses import UlyssesTransformer, own_heads
from worldloom.engine.transformer import Transformer
from worldloom.families.base import ModelSource
from worldloom.stages import gpu_memory
from worldloom.stages.fit import GIB, Needs, chosen_pages, pages_that_fit
from worldloom.stages.loading import choose_cache_dtype, choose_dtype
from worldloom.world.memory import chunk_tokens
from worldloom.world.spec import ModelSpec

log = logging.getLogger(__name__)

CPU_CACHE_GIB = 2.0  # taken only as it is written
SWAPPING_BACKENDS = ("auto", "torch", "compile")  # The others keep their own copy of the weights.


def load_denoiser(
    source: ModelSource, model: ModelSpec, options: StageOptions, device: torch.device, ranks: Ranks
) -> tuple[dict[str, list[Transformer]], PagePool]:
    """Each variant's transformers, and the pool. What cannot fit is refused before any weights are read."""
    fits = not gpu_memory.must_offload(source, model, options, device)
    offload = not ranks.least(int(fits), device) and model.experts > 1
    if offload and options.backend not in SWAPPING_BACKENDS:
        require(f"--backend {options.backend}", "its experts cannot be offloaded; use another, or --offload off")
    if offload and options.cuda_graphs:
        require("--cuda-graphs", "the experts are offloaded; use --offload off")
    needs = gpu_memory.needs_of(source, model, options, device, offload)
    _pages(needs, options, device)

    dtype, stored = choose_dtype(options.precision, device), choose_cache_dtype(options, device)
    home, precision = torch.device("cpu") if offload else device, options.precision
    experts = {variant: source.load_experts(variant, home, dtype) for variant in model.variants}
    every = [expert for group in experts.values() for expert in group]
    weights = _swapped(every, device, precision) if offload else None
    if options.backend == "auto" and not offload and onnx_by_default(every[0].config, device, dtype):
        options = dataclasses.replace(options, backend="onnx")
    if options.backend == "onnx" and options.attention == "auto":
        options = dataclasses.replace(options, attention="onnx")
    whole, default = every[0].config, model.settings({})
    config = own_heads(whole, ranks.count)
    attention = choose_attention(options.attention, whole, default, device, dtype, stored, ranks.count)

    workspace, world = Workspace(device), gpu_memory.planned_world(model, options)
    tokens = chunk_tokens(world)
    buffers = Buffers(config, -(-tokens // ranks.count), world.chunk_length, device) if options.cuda_graphs else None

    def build(variant: str, index: int, expert: Expert) -> Transformer:
        if weights:
            weights.bring(expert)
        if options.backend == "tensorrt":
            identity = (model.variants[variant].fingerprint, index)
            transformer = tensorrt_transformer(expert, identity, options.engine_dir, attention, precision, workspace)
        else:
            transformer = build_transformer(options.backend, expert, attention, precision)
        if buffers and variant == "fast":  # The others' steps take too long for launches to matter.
            transformer.segments = [GraphedSegments(inner, buffers) for inner in transformer.segments]
        return transformer if ranks.count == 1 else UlyssesTransformer(transformer, ranks)

    transformers = {variant: [build(variant, *pair) for pair in enumerate(group)] for variant, group in experts.items()}
    pages = ranks.least(_pages(needs.once_loaded(), options, device), device)
    if weights is None:
        return transformers, PagePool(config, pages, stored, device)
    pool = SwappedPool(config, pages, stored, device, model.experts)
    return {
        variant: [SwappedTransformer(inner, index, weights, pool) for index, inner in enumerate(group)]
        for variant, group in transformers.items()
    }, pool


def _pages(needs: Needs, options: StageOptions, device: torch.device) -> int:
    """The size of the pool, from what is free now. Refuses if the planned world would not fit."""
    if (free := gpu_memory.free_bytes(device)) is not None:
        return pages_that_fit(free, needs, options.cache_gib, str(device))
    if options.cache_gib is not None:
        return chosen_pages(needs, options.cache_gib)
    # A world without end holds its pages twice, to compact.
    return max(int(CPU_CACHE_GIB * GIB // needs.page), 2 * needs.world_pages, needs.least_pages, 1)


def _swapped(experts: list[Expert], device: torch.device, precision: str) -> SwappedWeights:
    log.warning("the idle expert and its cache wait in host memory, which is far too slow for real time")
    for expert in experts:
        quantise_expert(expert, precision)
    return SwappedWeights(experts, device)
