"""The denoiser's experts and its pool of pages, sized for the device."""

import dataclasses
import logging
from typing import TYPE_CHECKING

import torch

from worldloom.engine import gpu_memory
from worldloom.engine.attention.choice import choose_attention
from worldloom.engine.backends.choice import build_transformer, onnx_by_default, tensorrt_transformer
from worldloom.engine.backends.fp8 import FP8_PRECISIONS, quantise_expert
from worldloom.engine.backends.graphs import Buffers, GraphedSegments
from worldloom.engine.backends.tensorrt.workspace import Workspace
from worldloom.engine.cache import PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.cuda_driver import driver_fault
from worldloom.engine.devices import choose_cache_dtype, choose_dtype, dtype_name, require
from worldloom.engine.expert import Expert
from worldloom.engine.offload import SwappedPool, SwappedTransformer, SwappedWeights
from worldloom.engine.parallel.ranks import Ranks
from worldloom.engine.parallel.ulysses import UlyssesTransformer, own_heads
from worldloom.engine.transformer import Transformer
from worldloom.families.base import Denoiser, Rollout
from worldloom.families.wan import fit
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec

if TYPE_CHECKING:
    from worldloom.families.wan.family import TransformerFamily

log = logging.getLogger(__name__)

MOST_WIDTH_FOR_A_CPU = 1024  # At WorldPlay2's 5120, a CPU needs 140 GB for each rank.
CPU_CACHE_GIB = 2.0  # taken only as it is written
SWAPPING_BACKENDS = ("auto", "torch", "compile")  # The others keep their own copy of the weights.


class ExpertDenoiser(Denoiser):
    """Owns each variant's transformers, and the pool of cache pages that all worlds share."""

    def __init__(
        self,
        family: "TransformerFamily",
        options: StageOptions,
        transformers: dict[str, list[Transformer]],
        pool: PagePool,
    ) -> None:
        self._family, self._options, self.transformers, self.pool = family, options, transformers, pool
        every = [transformer for group in transformers.values() for transformer in group]
        # One expert may have fallen back alone.
        self.backend = ", ".join(dict.fromkeys(each.backend for each in every))
        self.precision = options.precision if options.precision in FP8_PRECISIONS else dtype_name(every[0].expert.dtype)
        self.attention, self.cache_pages = every[0].attention.name, pool.capacity

    def open(self, settings: Settings, negative_text: torch.Tensor | None, endless: bool) -> Rollout:
        return self._family.open_rollout(
            self.transformers[settings.variant], self.pool, settings, negative_text, endless
        )

    def adjusted(self, spec: ModelSpec) -> ModelSpec:
        """A world with default settings must fit in the pool. Stored worlds keep their own budgets."""
        lowered = fit.with_budgets_that_fit(spec, fit.planned_world(spec, self._options), self.cache_pages)
        for name, variant in lowered.variants.items():
            budget, wanted = variant.defaults.memory_budget, spec.variants[name].defaults.memory_budget
            if budget < wanted and self._options.memory_budget is None:
                message = "the default memory_budget of %s is %d chunks, not %d, because the cache has only %d pages"
                log.warning(message, name, budget, wanted, self.cache_pages)
        return lowered

    def warms_up(self, settings: Settings) -> bool:
        return self._family.plays_live(settings.variant)


def refuse_cpu(model: str, config: ExpertConfig, why: str) -> None:
    """Only a small model falls back to the CPU, and only on a machine that was not meant to have a GPU."""
    if driver_fault() or config.dim > MOST_WIDTH_FOR_A_CPU:
        raise InputError(f"{model} needs a GPU, but {why}. To run it on the CPU all the same, use --device cpu")


def must_offload(family: "TransformerFamily", options: StageOptions, device: torch.device, besides: int = 0) -> bool:
    """With `auto`, offload if the denoiser with the planned world, and so many bytes besides, would not fit."""
    if options.offload != "auto":
        return options.offload == "on"
    free = gpu_memory.free_bytes(device)
    return free is not None and free < fit.denoiser_needs(family, options, device).total + besides


def load_denoiser(family: "TransformerFamily", options: StageOptions, device: torch.device) -> ExpertDenoiser:
    """Load each variant's transformers, and size the pool. What cannot fit is refused before any weights are read."""
    model, ranks = family.spec, Ranks.current()
    offload = not ranks.least(int(not must_offload(family, options, device)), device) and family.experts > 1
    if offload and options.backend not in SWAPPING_BACKENDS:
        require(f"--backend {options.backend}", "its experts cannot be offloaded; use another, or --offload off")
    if offload and options.cuda_graphs:
        require("--cuda-graphs", "the experts are offloaded; use --offload off")
    needs = fit.denoiser_needs(family, options, device, offload)
    _pages(needs, options, device)

    home, precision = torch.device("cpu") if offload else device, options.precision
    dtype, stored = choose_dtype(precision, device), choose_cache_dtype(precision, options.cache_precision, device)
    experts = {variant: family.load_experts(variant, home, dtype) for variant in model.variants}
    every = [expert for group in experts.values() for expert in group]
    weights = _swapped(every, device, precision) if offload else None
    if options.backend == "auto" and not offload and onnx_by_default(every[0].config, device, dtype):
        options = dataclasses.replace(options, backend="onnx")
    if options.backend == "onnx" and options.attention == "auto":
        options = dataclasses.replace(options, attention="onnx")
    whole, default = every[0].config, model.settings({})
    config = own_heads(whole, ranks.count)
    attention = choose_attention(
        options.attention, whole, model.cost(default), default, device, dtype, stored, ranks.count
    )

    workspace, world = Workspace(device), fit.planned_world(model, options)
    tokens = model.cost(world).chunk_tokens(world)
    buffers = Buffers(config, -(-tokens // ranks.count), world.chunk_length, device) if options.cuda_graphs else None

    def build(variant: str, index: int, expert: Expert) -> Transformer:
        if weights:
            weights.bring(expert)
        if options.backend == "tensorrt":
            identity = (model.variants[variant].fingerprint, index)
            transformer = tensorrt_transformer(expert, identity, options.engine_dir, attention, precision, workspace)
        else:
            transformer = build_transformer(options.backend, expert, attention, precision)
        if buffers and family.plays_live(variant):
            transformer.segments = [GraphedSegments(inner, buffers) for inner in transformer.segments]
        return transformer if ranks.count == 1 else UlyssesTransformer(transformer, ranks)

    transformers = {variant: [build(variant, *pair) for pair in enumerate(group)] for variant, group in experts.items()}
    pages = ranks.least(_pages(needs.once_loaded(), options, device), device)
    if weights is None:
        return ExpertDenoiser(family, options, transformers, PagePool(config, pages, stored, device))
    pool = SwappedPool(config, pages, stored, device, family.experts)
    transformers = {
        variant: [SwappedTransformer(inner, index, weights, pool) for index, inner in enumerate(group)]
        for variant, group in transformers.items()
    }
    return ExpertDenoiser(family, options, transformers, pool)


def _pages(needs: fit.Needs, options: StageOptions, device: torch.device) -> int:
    """The size of the pool, from what is free now. Refuses if the planned world would not fit."""
    if (free := gpu_memory.free_bytes(device)) is not None:
        return fit.pages_that_fit(free, needs, options.cache_gib, str(device))
    if options.cache_gib is not None:
        return fit.chosen_pages(needs, options.cache_gib)
    # A world without end holds its pages twice, to compact.
    return max(int(CPU_CACHE_GIB * fit.GIB // needs.page), 2 * needs.world_pages, needs.least_pages, 1)


def _swapped(experts: list[Expert], device: torch.device, precision: str) -> SwappedWeights:
    log.warning("the idle expert and its cache wait in host memory, which is far too slow for real time")
    for expert in experts:
        quantise_expert(expert, precision)
    return SwappedWeights(experts, device)
