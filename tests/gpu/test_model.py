"""The model on its GPU paths. With no GPU, the kernels are interpreted and FP8 is emulated."""

import copy
import dataclasses
import re
from pathlib import Path

import pytest
import torch
import yaml
from click.testing import CliRunner
from diffusers import AutoencoderKLWan

from tests.conftest import VECTORS
from worldloom.cli.main import main
from worldloom.engine.attention import Group
from worldloom.engine.attention.choice import choose_attention
from worldloom.engine.attention.kernel import KernelAttention
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.attention.trial import random_cache
from worldloom.engine.backends import compiled
from worldloom.engine.backends.fp8 import Fp8Linear, quantise_expert
from worldloom.engine.config import ExpertConfig
from worldloom.engine.trials import relative_error
from worldloom.families.wan.precision import choose_text_dtype
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.family import DEFAULTS
from worldloom.model.wan_vae import WanVae
from worldloom.model.wan_vae_fused import FusedWanVae
from worldloom.stage_options import StageOptions
from worldloom.world.cost import Cost
from worldloom.world.errors import InputError
from worldloom_kernels.pages import FP8

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SMALL = ExpertConfig(64, 128, 2, 2, text_dim=16, compressor_widths=(8,) * 7)


@pytest.fixture
def verify(tiny_checkpoint):
    def run(flags):
        arguments = ["verify", "--model", str(tiny_checkpoint), "--vectors", str(VECTORS), "--backend", "torch"]
        return CliRunner().invoke(main, [*arguments, *flags.split()], catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    "rollouts",
    [
        "--rollout fast_no_sink --rollout fast_bank",
        pytest.param("", marks=[pytest.mark.soak, pytest.mark.timeout(3600)]),
    ],
    ids=["some", "all"],
)
def test_the_vectors_pass_through_the_kernels(verify, rollouts):
    result = verify(f"--attention kernel {rollouts}")
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("flags", ["--precision fp8-all", "--precision bfloat16 --cache-precision fp8"])
def test_fp8_changes_a_rollout_a_little(verify, flags):
    plain, narrow = (
        float(
            re.search(r"worst error (\S+)", verify(f"--rollout fast_no_sink --vae-precision float32 {each}").stdout)[1]
        )
        for each in ("--precision bfloat16", flags)
    )
    assert plain < narrow < 0.1


@pytest.mark.parametrize(
    ("precision", "device", "expected"),
    [("float32", "cuda", torch.float32), ("auto", "cuda", torch.bfloat16), ("bfloat16", "cpu", torch.float32)],
)
def test_float32_on_a_gpu_includes_the_text_encoder(precision, device, expected):
    assert choose_text_dtype(StageOptions(precision=precision), torch.device(device)) == expected


def test_an_fp8_cache_needs_narrow_experts(verify):
    assert "--cache-precision fp8 cannot be used" in verify("--rollout fast --cache-precision fp8").stderr


@pytest.mark.parametrize("stored", [torch.bfloat16, FP8])
def test_the_kernels_and_the_library_agree_on_one_cache(stored):
    cache = random_cache(SMALL, 250, DEVICE, stored)
    q, k, v = torch.randn(3, 50, 2, 32, device=DEVICE).bfloat16()
    cache.length, groups = 200, [Group(20, 220), Group(30, 250)]
    results = [
        torch.cat([attention.attend(q, k, v, cache, 0), attention.prefill(q, k, v, cache, 0, groups)])
        for attention in (KernelAttention(), LibraryAttention())
    ]
    assert relative_error(*results) < 1e-2


def test_a_kernel_that_is_asked_for_is_refused_and_not_replaced():
    odd = dataclasses.replace(SMALL, dim=48)
    with pytest.raises(InputError, match="--attention kernel cannot be used: the kernels take no heads of width 24"):
        choose_attention("kernel", odd, Cost(), DEFAULTS["fast"], DEVICE, torch.bfloat16, torch.bfloat16)


def test_fp8_covers_qkv_and_the_ffn_of_blocks_4_to_35_and_fp8_all_every_large_product():
    def narrowed(precision):
        expert = MemoryExpert(dataclasses.replace(SMALL, layers=40))
        quantise_expert(expert, precision)
        return {name for name, module in expert.named_modules() if isinstance(module, Fp8Linear)}

    products = ("self_attn.qkv", "ffn.0", "ffn.2")
    assert narrowed("fp8") == {f"blocks.{layer}.{name}" for layer in range(4, 36) for name in products}
    assert len(narrowed("fp8-all")) == 8 * 40
    assert not narrowed("bfloat16")


@pytest.mark.parametrize(("profile", "precision"), [("b200", None), ("mixed", None), ("h20", "fp8-all")])
def test_only_the_profile_that_bfloat16_cannot_keep_in_real_time_uses_fp8(profile, precision):
    values = yaml.safe_load((Path(__file__).parents[2] / f"helm/worldloom/profiles/{profile}.yaml").read_text())
    assert values["denoiserPools"]["main"].get("settings", {}).get("precision") == precision


def test_a_tokens_fp8_product_keeps_its_scale_and_ignores_its_neighbours():
    torch.manual_seed(0)
    linear = torch.nn.Linear(64, 32, bias=False, device=DEVICE, dtype=torch.bfloat16)
    x = (torch.randn(4, 64) * torch.tensor([[1e-4], [1], [1e4], [0]])).to(DEVICE, torch.bfloat16)
    narrow = Fp8Linear(linear)
    result, expected = narrow(x), linear(x)
    assert all(1e-3 < relative_error(result[row], expected[row]) < 0.06 for row in range(3))
    assert not result[3].any()
    assert torch.equal(narrow(x[:1]), result[:1])


@torch.inference_mode()
def test_the_fused_vae_equals_the_library_class(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    library = AutoencoderKLWan(base_dim=6).to(DEVICE)
    for name, weight in library.named_parameters():
        if name.endswith("gamma"):
            weight.uniform_(0.5, 1.5)
    latents, results = torch.randn(16, 3, 1, 2, device=DEVICE), []
    for vae in (FusedWanVae(copy.deepcopy(library), torch.float32), WanVae(library)):
        decoder, encoder = {}, {}
        frames = [vae.decode(latent, decoder) for latent in latents.split(1, 1)]
        results.append([*frames, *(vae.encode(step, encoder) for step in frames)])
    assert max(map(relative_error, *results)) < 1e-4


@pytest.mark.soak
@pytest.mark.timeout(900)
@torch.inference_mode()
def test_one_compilation_serves_every_block_and_size_and_what_it_does_not_is_logged(caplog):
    with torch.inference_mode(False), torch.device(DEVICE):
        expert = MemoryExpert(SMALL).requires_grad_(False)
    segments, block = compiled.compiled_segments(expert, fused=True)[1], expert.blocks[1]
    compiled._report_fallback.cache_clear()
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]

    def random(*shape):
        return torch.randn(shape, device=DEVICE)

    for tokens, rows, frames in ((40, 1, 1), (64, 32, 2), (3, 91, 5)):
        x, modulation = random(tokens, 64), random(6, 64)
        text = (random(2, rows, 32), random(2, rows, 32), random(rows))
        actions = (random(frames, 64), torch.randint(frames, [tokens], device=DEVICE))
        arguments = (x, random(2, tokens, 32).transpose(0, 1), modulation, *text, *actions)
        assert relative_error(segments.project(x, modulation), block.project(x, modulation)) < 1e-5
        assert relative_error(segments.after_attention(*arguments), block.after_attention(*arguments)) < 1e-5
    assert "not compiled" not in caplog.text

    assert torch.equal(segments.project(x[None], modulation), block.project(x[None], modulation))
    assert "project met a call that was not compiled" in caplog.text
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == graphs
