"""What a stage does on a machine where something does not work. The GPU, its driver and cuDNN are stand-ins."""

import copy
import dataclasses
import functools
import time

import pynvml
import pytest
import torch
import torch.nn.functional as F
from diffusers import AutoencoderKLWan

from worldloom.engine import cuda_driver
from worldloom.engine.attention import Group, choice, cudnn
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.attention.trial import Trial
from worldloom.engine.backends import compiled
from worldloom.engine.backends.choice import build_transformer
from worldloom.engine.config import ExpertConfig
from worldloom.engine.trials import relative_error
from worldloom.families.registry import find_family
from worldloom.families.wan.precision import fused_if_it_works
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.model.wan_vae import WanVae
from worldloom.stage_options import StageOptions
from worldloom.stages import loading
from worldloom.stages.decoder.stage import DecoderStage
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.stages.loading import choose_device, rank_device
from worldloom.world.errors import InputError
from worldloom_kernels import attention, channels, norm_rope, reference

CPU = torch.device("cpu")
SMALL = ExpertConfig(64, 128, 2, 3, text_dim=16, compressor_widths=(8,) * 7)


def crash(*_):
    raise RuntimeError("out of shared memory")


@pytest.fixture
def machine(monkeypatch):
    """Sets the driver's version, or NVML's error, beside a PyTorch for CUDA 13 that finds no GPU."""

    def install(version, cuda="13.0"):
        def start():
            if isinstance(version, int):
                raise pynvml.NVMLError(version)

        monkeypatch.setattr(pynvml, "nvmlInit", start)
        monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: version)
        monkeypatch.setattr(torch.version, "cuda", cuda)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pynvml, "nvmlShutdown", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)  # It asks NVML, which works with an old driver.
    return install


@pytest.mark.parametrize(
    ("version", "cuda", "words"),
    [
        ("570.86.15", "13.0", r"driver is 570\.86\.15, .* CUDA 13\.0, which needs 580 or later"),
        ("580.65.06", None, r"driver is 580\.65\.06, .* built without CUDA"),
        ("580.65.06", "13.0", r"driver is 580\.65\.06, .* finds no GPU"),
        (pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "13.0", "the NVIDIA driver does not work"),
    ],
)
def test_worldplay2_is_refused_a_cpu_that_nobody_asked_for(machine, tiny_checkpoint, version, cuda, words):
    machine(version, cuda)
    options = StageOptions(str(tiny_checkpoint))
    for start in (DenoiserStage, DecoderStage, functools.partial(rank_device, rank=1)):
        with pytest.raises(InputError, match=f"{words}.*--device cpu"):
            start(options)
    with pytest.raises(InputError, match=words):
        choose_device("cuda")
    assert choose_device("cpu", find_family(options)) == CPU


def test_with_no_driver_only_a_full_size_worldplay2_is_refused(machine, tiny_checkpoint, monkeypatch, caplog):
    machine(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
    source = find_family(StageOptions(str(tiny_checkpoint)))
    assert choose_device("auto", source) == CPU and not caplog.text
    monkeypatch.setattr(source, "expert_config", lambda _: ExpertConfig())
    with pytest.raises(InputError, match="there is no NVIDIA driver"):
        choose_device("auto", source)


def test_pocket_takes_the_cpu_and_names_the_driver(machine, caplog):
    machine("570.86.15")
    assert choose_device("auto", find_family(StageOptions())) == CPU
    assert "using the CPU, because the NVIDIA driver is 570.86.15" in caplog.text


def test_a_convolution_that_fails_stops_a_stage_before_its_weights_are_read(tiny_checkpoint, monkeypatch):
    def mismatch(*_):
        raise RuntimeError("CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH")

    cuda_driver.check_convolution(CPU)
    source = find_family(options := StageOptions(str(tiny_checkpoint)))
    monkeypatch.setattr(source, "load_autoencoder", lambda *_: pytest.fail("the weights were read"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(loading, "check_convolution", lambda _: cuda_driver.check_convolution(CPU))
    monkeypatch.setattr(F, "conv3d", mismatch)
    with pytest.raises(InputError, match=r"SUBLIBRARY_VERSION_MISMATCH.*constraints-gpu\.txt"):
        DecoderStage(options, source)


@pytest.fixture
def rivals(monkeypatch):
    """The kernels are their references and cuDNN is PyTorch's attention. Gives the trial, and sets who is fastest."""
    monkeypatch.setattr(attention, "attend", lambda *tensors: reference.attend(*tensors).bfloat16())
    monkeypatch.setattr(attention, "attend_prefixes", lambda *tensors: reference.attend_prefixes(*tensors).bfloat16())
    monkeypatch.setattr(norm_rope, "norm_rope", reference.norm_rope)
    monkeypatch.setattr(cudnn, "_attention", LibraryAttention().unmasked)

    def by_speed(*order):
        monkeypatch.setattr(choice, "race", lambda works, _: {name: 1 + order.index(name) for name in works})
        return Trial(SMALL, 20, 150, CPU, torch.bfloat16, torch.bfloat16)

    return by_speed


def forgetful(q, k, v, cache):
    return reference.attend(q, k, v, cache and cache._replace(length=128)).bfloat16()


def uncached(qkv, gains, cos, sin, eps, cache, correct=reference.norm_rope):
    correct(qkv, gains, cos, sin, eps)


def test_the_fastest_attention_wins_when_all_work(rivals, caplog):
    for order in (("kernel", "cudnn", "library"), ("cudnn", "kernel", "library"), ("library", "cudnn", "kernel")):
        assert choice.best_attention("auto", rivals(*order), [150]).name == order[0]
    assert "does not work" not in caplog.text


def test_the_race_times_the_rivals(monkeypatch):
    trial = Trial(SMALL, 20, 150, CPU, torch.bfloat16, torch.bfloat16)
    slow = LibraryAttention()
    monkeypatch.setattr(slow, "attend", lambda *_: time.sleep(0.1))
    monkeypatch.setattr(choice, "race", functools.partial(choice.race, rounds=1))
    assert choice._by_speed({"kernel": slow, "library": LibraryAttention()}, trial) == ["library", "kernel"]


@pytest.mark.parametrize(
    ("module", "name", "broken"),
    [
        (attention, "attend", crash),
        (attention, "attend", forgetful),
        (attention, "attend", lambda q, *_: torch.full_like(q, torch.nan)),
        (attention, "attend_prefixes", crash),
        (attention, "attend_prefixes", lambda q, cache, visible: reference.attend_prefixes(q, cache, visible - 5)),
        (norm_rope, "norm_rope", crash),
        (norm_rope, "norm_rope", uncached),
    ],
)
def test_when_a_kernel_is_wrong_cudnn_wins_and_never_calls_one(rivals, monkeypatch, caplog, module, name, broken):
    trial = rivals("kernel", "cudnn", "library")
    monkeypatch.setattr(module, name, broken)
    winner = choice.best_attention("auto", trial, [150])
    assert winner.name == "cudnn" and "--attention kernel does not work on this machine" in caplog.text
    with pytest.raises(InputError, match="--attention kernel does not work on this machine"):
        choice.best_attention("kernel", trial, [150])

    for kernel in ("attend", "attend_prefixes"):
        monkeypatch.setattr(attention, kernel, crash)
    q, k, v = (tensor[:9] for tensor in (trial.q, trial.k, trial.v))  # a length that was not planned
    ours, plain = (
        torch.cat([each.attend(q, k, v, trial.cache, 0), each.prefill(q, k, v, trial.cache, 0, [Group(9, 159)])])
        for each in (winner, LibraryAttention())
    )
    assert torch.equal(ours, plain)
    assert type(build_transformer("torch", MemoryExpert(SMALL), winner)).__name__ == "Transformer"  # without norm_rope


@pytest.mark.parametrize("flaw", ["wrong", "cannot plan a shorter memory"])
def test_a_cudnn_that_is_fastest_but_does_not_work_loses(rivals, monkeypatch, caplog, flaw):
    def flawed(q, k, v):
        if flaw == "wrong":
            return torch.zeros_like(q)
        return LibraryAttention().unmasked(q, k, v) if len(k) == 170 else crash()

    trial = rivals("cudnn", "kernel", "library")
    monkeypatch.setattr(cudnn, "_attention", flawed)
    assert choice.best_attention("auto", trial, [100, 150]).name == "kernel"
    assert "--attention cudnn does not work on this machine" in caplog.text


def test_if_no_attention_works_each_reason_is_given(rivals, monkeypatch):
    trial = rivals()
    monkeypatch.setattr(attention, "attend", crash)
    monkeypatch.setattr(LibraryAttention, "prefill", crash)
    with pytest.raises(InputError, match=r"kernel: .*memory; cudnn: .*memory; library: .*memory"):
        choice.best_attention("auto", trial, [150])


@pytest.mark.parametrize(
    ("norm_silu", "backend"),
    [(reference.norm_silu, "fused"), (crash, "torch"), (lambda x, bias, gain, out: out.copy_(x), "torch")],
)
def test_the_fused_vae_is_used_only_if_it_matches_the_plain_one(monkeypatch, caplog, norm_silu, backend):
    torch.manual_seed(0)
    library, gpu = AutoencoderKLWan(base_dim=16).requires_grad_(False), torch.device("cuda")
    monkeypatch.setattr("worldloom.families.wan.precision.kernel_obstacle", lambda _: None)
    monkeypatch.setattr(channels, "add", reference.add)
    monkeypatch.setattr(channels, "norm_silu", norm_silu)
    vae, latent = fused_if_it_works(WanVae(copy.deepcopy(library)), StageOptions(), gpu), torch.randn(16, 1, 1, 2)
    assert vae.backend == backend
    assert relative_error(vae.decode(latent, {}), WanVae(library).decode(latent, {})) < 0.1
    if backend == "torch":
        assert "the VAE runs in float32" in caplog.text
        with pytest.raises(InputError, match="--vae-precision bfloat16 cannot be used"):
            fused_if_it_works(WanVae(copy.deepcopy(library)), StageOptions(vae_precision="bfloat16"), gpu)


@pytest.fixture
def compiler(monkeypatch):
    """Puts a function of the traced graph in Inductor's place."""
    real = torch.compile
    yield lambda backend: monkeypatch.setattr(torch, "compile", functools.partial(real, backend=backend))
    torch._dynamo.reset()


def test_blocks_with_and_without_fp8_are_both_compiled(compiler, caplog):
    compiler("eager")
    expert = MemoryExpert(SMALL).requires_grad_(False)
    transformer = build_transformer("compile", expert, LibraryAttention(), "fp8")
    compiled._report_fallback.cache_clear()
    with torch.inference_mode():
        for segments in transformer.segments:
            segments.before_attention(torch.randn(5, 64), torch.randn(6, 64), *torch.randn(2, 5, 16).clone())
    assert transformer.backend == "compile" and "not compiled" not in caplog.text


def test_compiled_code_that_is_wrong_is_refused(compiler):
    compiler(lambda graph, _: lambda *inputs: [-result for result in graph(*inputs)])
    expert = MemoryExpert(dataclasses.replace(SMALL, layers=1)).requires_grad_(False)
    with pytest.raises(InputError, match=r"--backend compile does not work .* differs from the reference"):
        build_transformer("compile", expert, LibraryAttention())
