"""The memory arithmetic, for WorldPlay2 on cards of stated sizes, and where the stages are placed."""

import dataclasses
import functools
import random
from types import SimpleNamespace

import pynvml
import pytest
import torch

from worldloom.cli.placement import place
from worldloom.engine import gpu_memory
from worldloom.engine.config import ExpertConfig
from worldloom.families.wan.fit import GIB, denoiser_needs, pages_that_fit, with_budgets_that_fit
from worldloom.families.worldplay2.architecture import RandomExperts
from worldloom.families.worldplay2.family import DEFAULTS
from worldloom.families.worldplay2.memory import COST
from worldloom.stage_options import STAGES, StageOptions
from worldloom.world.errors import InputError

# Free, of cards sold as 80, 96 and 180 GB.
H100, H20, B200 = 78 * GIB, 94 * GIB, 177 * GIB


def model(variant="fast"):
    return RandomExperts(ExpertConfig(), DEFAULTS[variant]).spec


@functools.cache
def needs(variant="fast", ranks=1, offloaded=False, stored="auto", precision="auto", job=False):
    options = StageOptions(gpus=ranks, precision=precision, cache_precision=stored, memory_budget=64 if job else None)
    return denoiser_needs(RandomExperts(ExpertConfig(), DEFAULTS[variant]), options, torch.device("cuda"), offloaded)


def test_sizes_are_the_published_ones():
    assert needs().weights == pytest.approx(2 * 34.92e9, rel=1e-3)
    assert needs().page == 128 * 819_200
    assert needs(ranks=8).page == needs().page / 8 == needs(ranks=4, stored="fp8").page


def test_an_80_gb_card_is_refused_with_the_arithmetic():
    with pytest.raises(InputError) as caught:
        pages_that_fit(H100, needs(), None, "cuda:0")
    assert str(caught.value).startswith(
        "the denoiser does not fit on cuda:0: 65.0 GiB of weights + 7.9 GiB to work in + 11.3 GiB of cache "
        "(116 pages of 100 MiB, for a world with the least memory) = 84.2 GiB, and 78.0 GiB are free; "
    )


def test_it_holds_a_job_of_four_minutes_with_one_expert_offloaded():
    job = dataclasses.replace(DEFAULTS["fast"], memory_budget=239)
    assert 2 * pages_that_fit(H100, needs(offloaded=True), None) >= COST.cache_pages(job, endless=False)


@pytest.mark.parametrize(
    ("free", "chosen"),
    [(B200, {}), (H20, {"ranks": 2}), (H20, {"ranks": 8}), (H100, {"ranks": 8}), (B200, {"variant": "ar"})],
)
def test_the_pool_holds_a_default_world_and_leaves_room_to_work(free, chosen):
    need = needs(**chosen)
    pages = pages_that_fit(free, need, None)
    assert pages >= need.world_pages
    assert 0 <= free - need.weights - need.working - pages * need.page < 8 * GIB + need.page


def test_fp8_fits_an_80_gb_card_but_must_be_loaded_in_bfloat16_first():
    assert needs().weights - needs(precision="fp8").weights == 2 * 32 * (3 * 5120**2 + 2 * 5120 * 13824)
    assert pages_that_fit(H100, needs(precision="fp8-all"), None) >= needs().world_pages
    with pytest.raises(InputError, match=r"65\.0 GiB of weights before they become FP8"):
        pages_that_fit(60 * GIB, needs(precision="fp8"), None)


def default_world(pages, variant="fast"):
    return with_budgets_that_fit(model(variant), DEFAULTS[variant], pages).settings({})


def test_four_80_gb_cards_get_a_default_budget_that_fits_without_end():
    pages = pages_that_fit(H100, needs(ranks=4), None)
    assert (pages, default_world(pages).memory_budget) == (237, 25)


@pytest.mark.parametrize("seed", range(3))
def test_any_card_is_refused_or_holds_the_largest_default_world_that_it_can(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(200):
        variant, ranks = rng.choice(["fast", "ar"]), rng.choice([1, 4, 8])
        free, cache_gib = rng.randrange(70 * GIB, 180 * GIB), rng.choice([None, rng.uniform(0.1, 20)])
        try:
            pages = pages_that_fit(free, needs(variant, ranks), cache_gib)
        except InputError:
            outcomes.add("refused")
            continue
        world = default_world(pages, variant)
        larger = dataclasses.replace(world, memory_budget=world.memory_budget + 1)
        assert COST.cache_pages(world) <= pages
        assert world.memory_budget == 64 or COST.cache_pages(larger) > pages
        outcomes.add("whole" if world.memory_budget == 64 else "lowered")
    assert outcomes == {"refused", "whole", "lowered"}


def test_a_job_keeps_its_budget_or_is_refused():
    assert pages_that_fit(H100, needs(ranks=4, job=True), None) >= 228
    with pytest.raises(InputError, match=r"228 pages .* for the planned memory budget.*lower --memory-budget"):
        pages_that_fit(H100, needs(ranks=2, job=True), None)


def test_headroom_is_not_taken_from_a_world_without_end():
    assert pages_that_fit(H100, needs(ranks=8), None) >= COST.cache_pages(DEFAULTS["fast"], endless=True)


def test_bi_takes_no_cache():
    assert pages_that_fit(B200, needs("bi"), None) == 1


def test_a_chosen_cache_is_kept_or_refused():
    assert pages_that_fit(B200, needs(), 20.0) == 204
    with pytest.raises(InputError, match=r"--cache-gib 2 makes 20 pages, .* needs 116; raise it to at least 11.329"):
        pages_that_fit(B200, needs(), 2.0)
    with pytest.raises(InputError, match=r"199 pages of 100 MiB, from --cache-gib\).*lower --cache-gib"):
        pages_that_fit(H100, needs(), 19.5)


def test_nvml_is_asked_by_uuid_and_pytorch_if_that_fails(monkeypatch):
    """Both are stand-ins."""

    def handle(uuid):
        if uuid != "GPU-abc1":
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return 7

    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(uuid=f"abc{device.index}"))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (5, 9))
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlShutdown", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", handle)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda found: SimpleNamespace(free=found))
    assert [gpu_memory.free_bytes(torch.device(name)) for name in ("cuda:1", "cuda:0", "cpu")] == [7, 5, None]


@pytest.mark.parametrize(
    ("visible", "device", "gpus", "decoder_gpus", "expected"),
    [  # the first GPU of the encoder, the denoiser and the decoder
        (1, "auto", 1, 1, (0, 0, 0)),
        (2, "auto", 1, 1, (1, 0, 1)),
        (8, "auto", 4, 2, (5, 0, 4)),
        (8, "auto", 6, 2, (7, 0, 6)),
        (8, "auto", 8, 1, (7, 0, 7)),
        (8, "auto", 8, 8, (7, 0, 0)),
        (8, "cuda", 1, 1, (0, 0, 0)),
        (8, "cuda:4", 4, 2, (7, 4, 6)),
    ],
)
def test_the_decoder_gets_gpus_of_its_own_where_there_are_any(visible, device, gpus, decoder_gpus, expected):
    placed = place(StageOptions(device=device, gpus=gpus), decoder_gpus, STAGES, visible)
    assert [placed[stage].device for stage in STAGES] == [f"cuda:{index}" for index in expected]
    assert [placed[stage].gpus for stage in STAGES] == [1, gpus, decoder_gpus]


def test_placement_refuses_missing_gpus_and_counts_only_the_stages_that_start_here():
    with pytest.raises(InputError, match="--gpus is 4, from cuda:0 on, but PyTorch finds 2 GPUs"):
        place(StageOptions(gpus=4), 1, STAGES, 2)
    assert place(StageOptions(gpus=4), 2, ["decoder"], 2)["decoder"].device == "cuda:0"


def test_the_text_encoder_stays_on_a_card_that_holds_no_expert():
    offloads = [place(StageOptions(offload="auto"), 1, STAGES, visible)["encoder"].offload for visible in (1, 2)]
    assert offloads == ["auto", "off"]
