"""FlashAttention-4 and SageAttention in the choice of attention. Both are stand-ins, as are the GPU's streams."""

import contextlib
import dataclasses
import importlib.metadata
import sys
from types import SimpleNamespace

import pytest
import torch

from tests.gpu import fake_attention_packages
from tests.gpu.test_starting import CPU, crash, rivals  # noqa: F401
from worldloom.engine.attention import choice
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.attention.trial import QUANTISED_TOLERANCE, TOLERANCE, Trial
from worldloom.engine.cache import Cache, PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.trials import relative_error
from worldloom.world.errors import InputError
from worldloom_kernels import attention, reference

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
CONFIG = dataclasses.replace(ExpertConfig(), dim=256, heads=2, layers=1)
ORDER = ("flash4", "kernel", "cudnn", "library")
OURS = ("worldloom.engine.attention.flash4", "worldloom.engine.attention.sage")


@pytest.fixture
def packages(monkeypatch, rivals):  # noqa: F811
    """Installs both. FlashAttention-4 is the fastest, and `events` has what the streams and SageAttention did."""
    torch.manual_seed(0)
    rivals(*ORDER)
    found = SimpleNamespace(flash4=fake_attention_packages.FakeFlash4(), events=[], race=rivals)
    found.versions = {"flash-attn-4": "4.0.0b43", "sageattention": "2.2.0"}

    def version(name):
        if name not in found.versions:
            raise importlib.metadata.PackageNotFoundError(name)
        return found.versions[name]

    def sage(*tensors, **options):
        found.events.append("sage")
        return fake_attention_packages.sageattn_qk_int8_pv_fp8_cuda_sm90(*tensors, **options)

    def stream(name):
        return SimpleNamespace(name=name, wait_stream=lambda other: found.events.append(f"{name} after {other.name}"))

    monkeypatch.setattr("worldloom.engine.attention.packages.version", version)
    monkeypatch.setitem(sys.modules, "flash_attn.cute", found.flash4)
    monkeypatch.setitem(sys.modules, "sageattention", SimpleNamespace(sageattn_qk_int8_pv_fp8_cuda_sm90=sage))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream("current"))
    monkeypatch.setattr(torch.cuda, "default_stream", lambda: stream("default"))
    monkeypatch.setattr(torch.cuda, "stream", lambda on: contextlib.nullcontext(found.events.append(f"on {on.name}")))
    yield found
    for name in OURS:
        sys.modules.pop(name, None)


def trial_of(tokens=300, length=700, stored=BF16):
    return Trial(CONFIG, tokens, length, CPU, BF16, stored)


def best(name, **sizes):
    return choice.best_attention(name, trial_of(**sizes), [700])


def scattered_cache(length, stored=BF16):
    """Every other page of a pool that is full of other worlds' keys."""
    pool = PagePool(CONFIG, 16, stored, CPU)
    for part in (*pool.keys, *pool.values):
        part.copy_(torch.randn(part.shape))
    for other in [Cache(pool, 1) for _ in range(16)][::2]:
        other.release()
    cache = Cache(pool, 8 * 128)
    cache.length = length
    assert cache.table.diff().abs().min() > 1
    return cache


def error_of(chosen, tokens, cache):
    q, k, v = torch.randn(tokens, 3, 2, 128, dtype=BF16).unbind(1)
    return relative_error(chosen.attend(q, k, v, cache, 0), reference.attend(q, k, v, cache.paged(0, cache.length)))


def test_auto_takes_flash4_only_where_it_is_installed_suits_and_wins_and_never_takes_sage(packages, caplog):
    assert best("auto").name == "flash4"
    assert best("auto", stored=FP8).name == "kernel"
    packages.race("kernel", "flash4", "cudnn", "library")
    assert best("auto").name == "kernel"
    packages.race(*ORDER)
    del packages.versions["flash-attn-4"]
    assert best("auto").name == "kernel"
    assert "does not work" not in caplog.text and not packages.events


def test_flash4_reads_scattered_pages_in_place_and_compiles_nothing_after_its_trial(packages):
    chosen = best("flash4")
    compiled = set(packages.flash4.kernels)
    for tokens in (1, 128, 256, 257, 400):
        for length in (0, 1, 128, 1000):
            packages.flash4.pools.clear()
            assert error_of(chosen, tokens, cache := scattered_cache(length)) < 1e-2
            assert packages.flash4.pools == ({cache.pool.keys[0].data_ptr()} if length and tokens > 256 else set())
    assert packages.flash4.kernels == compiled and len(compiled) == 2


@pytest.mark.parametrize("flaw", ["sums in base 2", "ignores seqused_k", "does not compile"])
def test_a_flash4_that_is_wrong_loses_the_race_and_is_refused_by_name(packages, caplog, flaw):
    def flawed(q, k, v, real=packages.flash4.flash_attn_varlen_func, **options):
        if flaw == "ignores seqused_k":
            options.pop("seqused_k", None)
        out, log_sum = crash() if flaw == "does not compile" else real(q, k, v, **options)
        return out, log_sum * (1.4427 if flaw == "sums in base 2" else 1)

    packages.flash4.flash_attn_varlen_func = flawed
    assert best("auto").name == "kernel" and "--attention flash4 does not work on this machine" in caplog.text
    with pytest.raises(InputError, match="--attention flash4 does not work on this machine"):
        best("flash4")


@pytest.mark.parametrize(
    ("name", "versions", "sizes", "cause"),
    [
        ("flash4", {"flash-attn": "2.8.3"}, {}, r"not installed.*\[flash4\]"),
        ("flash4", None, {"stored": FP8}, "a cache in bfloat16"),
        ("flash4", None, {"tokens": 256}, "257 tokens or more, and these have 256"),
        ("sage", {}, {}, "SageAttention 2 is not installed"),
        ("sage", {"sageattention": "1.0.6"}, {}, "build it from its source"),
    ],
)
def test_what_keeps_one_from_running_is_named(packages, name, versions, sizes, cause):
    packages.versions = packages.versions if versions is None else versions
    with pytest.raises(InputError, match=cause):
        best(name, **sizes)


@pytest.mark.parametrize("name", ["flash4", "sage"])
def test_pytorch_serves_the_rest_where_our_kernels_fail(packages, monkeypatch, name):
    assert not isinstance(best(name), LibraryAttention)
    monkeypatch.setattr(attention, "attend_prefixes", crash)
    assert isinstance(chosen := best(name), LibraryAttention) and chosen.name == name


@pytest.mark.parametrize("stored", [BF16, FP8])
def test_sage_attends_over_scattered_pages_on_the_default_stream(packages, stored):
    chosen = best("sage", stored=stored)
    for length in (0, 1000):
        packages.events.clear()
        assert TOLERANCE < error_of(chosen, 50, scattered_cache(length, stored)) < QUANTISED_TOLERANCE
        assert packages.events == ["default after current", "on default", "sage", "current after default"]


def test_sages_tolerance_passes_its_rounding_and_catches_one_lost_page_of_a_full_memory(packages, monkeypatch):
    chosen, trial = best("sage"), trial_of(tokens=64, length=20_400)
    assert trial.fault(chosen) is None
    read = trial.cache.read
    monkeypatch.setattr(trial.cache, "read", lambda layer, end: [part[128:] for part in read(layer, end)])
    assert "differs from the reference" in trial.fault(chosen)


def test_sages_tolerance_does_not_cover_its_prefills(packages, monkeypatch):
    chosen = best("sage")
    monkeypatch.setattr(attention, "attend_prefixes", lambda *tensors: 1.04 * reference.attend_prefixes(*tensors))
    assert "0.02 is allowed" in trial_of().fault(chosen)
