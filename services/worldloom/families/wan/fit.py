"""Whether the denoiser fits in a GPU's free memory, and how large its cache can be. Arithmetic only, in bytes."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from worldloom.engine.backends.fp8 import fp8_products
from worldloom.engine.cache import page_bytes
from worldloom.engine.config import ExpertConfig
from worldloom.engine.devices import choose_cache_dtype, choose_dtype
from worldloom.engine.meta import without_weights
from worldloom.engine.parallel.ulysses import own_heads
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings
from worldloom.world.spec import ModelSpec

if TYPE_CHECKING:
    from worldloom.families.wan.family import TransformerFamily

GIB = 2**30
PLANNED_SETTINGS = ("height", "width", "chunk_length", "sink", "anchor", "guidance", "window")  # These size a cache.
# Estimates from the tensors' shapes.
LIBRARY_BYTES = GIB  # workspaces, and the allocator's slack
MOST_HEADROOM = 8 * GIB  # for what further worlds hold outside the cache: prompts' keys, decoders' state


@dataclass(frozen=True)
class Needs:
    """The memory that one rank needs. `weights` and the worlds' pages are for what is on the device at once."""

    weights: int
    working: int
    page: int
    least_pages: int  # below which the planned world could not be played
    world_pages: int  # of the planned world with its own memory, and without a second cache to compact into
    job: bool = False
    offloaded: bool = False
    can_offload: bool = True  # it has an idle expert
    unquantised: int = 0  # the weights as they are loaded, if they then become FP8

    @property
    def total(self) -> int:
        return max(self.unquantised + LIBRARY_BYTES, self.weights + self.working + self.world_pages * self.page)

    def once_loaded(self) -> "Needs":
        return dataclasses.replace(self, weights=0, unquantised=0)


def planned_world(model: ModelSpec, options: StageOptions) -> Settings:
    """The world that memory is planned for: the default one, with any settings that the command knows."""
    world = model.settings({name: getattr(options, name) for name in PLANNED_SETTINGS})
    if options.memory_budget is None or world.window:
        return world
    most = model.max_latent_frames // world.chunk_length - 1
    return _with_budget(world, min(max(options.memory_budget, MIN_MEMORY_BUDGET), most))


def denoiser_needs(
    family: "TransformerFamily", options: StageOptions, device: torch.device, offloaded: bool = False
) -> Needs:
    """Work out the needs of the planned world. A job keeps its memory budget, while a server can lower its default."""
    model, settings, ranks = family.spec, planned_world(family.spec, options), options.gpus
    config, precision = family.expert_config(settings.variant), options.precision
    # A job that outlasts the model's positions plays with the default budget, as a server's worlds do.
    job = not settings.window and options.memory_budget is not None and options.memory_budget <= settings.memory_budget
    with without_weights():
        expert = family.expert_type(config).cast(choose_dtype(precision, device))
    whole, blocks = (sum(tensor.nbytes for tensor in part.parameters()) for part in (expert, expert.blocks))
    saved = sum(
        block.get_parameter(f"{name}.weight").numel()
        for layer, block in enumerate(expert.blocks)
        for name in fp8_products(precision, layer, config)
    )
    count = family.experts * len(model.variants)
    worlds = list(_default_worlds(model, settings))
    pages = model.cost(settings).cache_pages(settings, endless=False)
    smallest = max(model.cost(world).cache_pages(_with_budget(world, MIN_MEMORY_BUDGET)) for world in worlds)
    sharing = family.experts if offloaded else 1  # Offloaded experts take turns in the same pages.
    return Needs(
        weights=count * (whole - blocks) + (1 if offloaded else count) * (blocks - saved),
        working=max(_working_bytes(family, config, world, ranks) for world in worlds),
        page=page_bytes(own_heads(config, ranks), choose_cache_dtype(precision, options.cache_precision, device)),
        least_pages=(pages if job else smallest) // sharing,
        world_pages=pages // sharing,
        job=job,
        offloaded=offloaded,
        can_offload=family.experts > 1,
        unquantised=count * whole if saved and not offloaded else 0,
    )


def pages_that_fit(free: int, needs: Needs, cache_gib: float | None, card: str = "the GPU") -> int:
    """The size of the page pool. Refuses if there is no room for `cache_gib`, or for the planned world."""
    if needs.unquantised and free < needs.unquantised + LIBRARY_BYTES:
        raise InputError(
            f"the denoiser does not fit on {card}: {needs.unquantised / GIB:.1f} GiB of weights before they become FP8 "
            f"+ {LIBRARY_BYTES / GIB:.1f} GiB to work in, and {free / GIB:.1f} GiB are free; use a larger card"
            + (", or keep one expert on it with `render --offload on`" if needs.can_offload else "")
        )
    least = max(1, needs.least_pages) if cache_gib is None else chosen_pages(needs, cache_gib)
    spare = free - needs.weights - needs.working
    if spare < least * needs.page:
        raise InputError(_refusal(free, needs, least, cache_gib, card))
    if cache_gib is not None or needs.world_pages == 0:
        return least
    surplus = max(0, spare - 2 * needs.world_pages * needs.page)  # A world without end builds a second cache.
    headroom = 0 if needs.offloaded else min(surplus // 2, MOST_HEADROOM)
    return (spare - headroom) // needs.page


def chosen_pages(needs: Needs, cache_gib: float) -> int:
    """The pages of a --cache-gib. Refuses one that would turn every default world away."""
    pages = int(cache_gib * GIB // needs.page)
    if pages < needs.least_pages:
        raise InputError(
            f"--cache-gib {cache_gib:g} makes {pages} pages, and {_planned(needs)} needs {needs.least_pages}; raise it "
            f"to at least {math.ceil(needs.least_pages * needs.page / GIB * 1000) / 1000:g}"
        )
    return max(1, pages)


def with_budgets_that_fit(model: ModelSpec, planned: Settings, pages: int) -> ModelSpec:
    """The model, with each default memory budget lowered until a world without end fits in a pool of `pages`."""
    variants = {}
    for world in _default_worlds(model, planned):
        variant = model.variants[world.variant]
        budget = variant.defaults.memory_budget
        while (
            not world.window
            and budget > MIN_MEMORY_BUDGET
            and variant.cost.cache_pages(_with_budget(world, budget)) > pages
        ):
            budget -= 1
        variants[world.variant] = dataclasses.replace(variant, defaults=_with_budget(variant.defaults, budget))
    return dataclasses.replace(model, variants=variants)


def _default_worlds(model: ModelSpec, planned: Settings) -> Iterator[Settings]:
    """The planned world, and each other variant's default one at the same size."""
    for name, variant in model.variants.items():
        other = dataclasses.replace(variant.defaults, height=planned.height, width=planned.width)
        yield planned if name == planned.variant else other


def _with_budget(settings: Settings, budget: int) -> Settings:
    return dataclasses.replace(settings, memory_budget=budget)


def _planned(needs: Needs) -> str:
    return "the planned memory budget" if needs.job else "a world with the least memory"


def _working_bytes(family: "TransformerFamily", config: ExpertConfig, settings: Settings, ranks: int) -> int:
    pixels, cost = settings.height * settings.width, family.spec.cost(settings)
    # With no cache, the memory's tokens run beside the chunk's.
    tokens = cost.chunk_tokens(settings) + (
        cost.reference_tokens(settings) if cost.caches else cost.cache_tokens(settings)
    )
    states = tokens * config.dim * 4  # in float32: every rank holds all that go in and all that come out
    block = math.ceil(tokens / ranks) * (6 * config.dim + config.ffn_dim) * 4
    return LIBRARY_BYTES + family.decoder_bytes_per_pixel * pixels + 2 * states + block


def _refusal(free: int, needs: Needs, pages: int, cache_gib: float | None, card: str) -> str:
    cache = pages * needs.page
    terms = [f"{needs.weights / GIB:.1f} GiB of weights"] if needs.weights else []
    terms += [
        f"{needs.working / GIB:.1f} GiB to work in",
        f"{cache / GIB:.1f} GiB of cache ({pages} pages of {needs.page / 2**20:.4g} MiB, "
        + (f"for {_planned(needs)})" if cache_gib is None else "from --cache-gib)"),
    ]
    remedies = [] if cache_gib is None else ["lower --cache-gib"]
    remedies += ["lower --memory-budget"] if needs.job else []
    remedies += ["divide the cache with --gpus", "halve it with --cache-precision fp8"]
    remedies += (
        [] if needs.offloaded or not needs.can_offload else ["keep one expert on the card with `render --offload on`"]
    )
    return (
        f"the denoiser does not fit on {card}: {' + '.join(terms)} = "
        f"{(needs.weights + needs.working + cache) / GIB:.1f} GiB, and {free / GIB:.1f} GiB are free; "
        f"{', '.join(remedies)}, or use a larger card"
    )
