"""The logic of gpu-check, at a size that a CPU can run."""

import dataclasses
import json
import sys
from pathlib import Path

import pytest
import torch

from tests.conftest import VECTORS
from tests.gpu import fake_tensorrt
from tests.gpu import toy_checks as toy
from worldloom.engine.config import ExpertConfig
from worldloom.families.abot import family as abot
from worldloom.families.abot.expert import AdapterConfig
from worldloom.families.worldplay2.family import DEFAULTS
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError
from worldloom_gpucheck import kernels, plan, report, vectors
from worldloom_gpucheck.checkpoints import write_random_checkpoint
from worldloom_gpucheck.engines import check_engines
from worldloom_gpucheck.rows import rows
from worldloom_gpucheck.runner import Failure, run_checks
from worldloom_gpucheck.scale import Scale
from worldloom_gpucheck.serving import Serving, check_serving
from worldloom_kernels import channels, reference

SMALL = Scale(
    torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu"),
    ExpertConfig(32, 64, 1, 2, 16, 16, 16, compressor_widths=(8,) * 7, action_widths=(8, 8), predicts="displacement"),
    dataclasses.replace(DEFAULTS["fast"], height=64, width=64, chunk_length=2),
    vae_width=4,
    attention_chunks=(1, 100),
    expert_chunks=(1, 3),
    rounds=1,
    abot_config=AdapterConfig(32, 64, 1, 2, 16, 16, 16),
    abot_settings=dataclasses.replace(abot.DEFAULTS, height=32, width=64, window=6, reference_size=32),
    tiny_widths=(4, 4, 4, 4),
)


def run_here(*names, profiles=None):
    references = (plan.Reference(Path(), folder) for folder in (VECTORS, VECTORS / "abot-world"))
    checks = plan.checks(SMALL, *references, profiles)
    return {name: checks[name](lambda: None) for name in names}


def judged(outcomes):
    return {row.check: row.met for row in rows(SMALL, outcomes)}


def test_the_kernels_and_the_vae_match_and_attention_is_timed_against_a_library(tmp_path, monkeypatch):
    for name in ("norm_silu", "add"):  # The interpreter would take minutes.
        monkeypatch.setattr(channels, name, getattr(reference, name))
    outcomes = run_here("kernels", "attention", "VAE", profiles=tmp_path)
    met = judged(outcomes)
    assert [verdict for name, verdict in met.items() if "against its reference" in name] == [True] * 3
    assert 1e-3 < outcomes["VAE"]["error"] < 0.1  # A VAE this narrow averages away less of its rounding.
    for error, verdict in ((0.029, True), (0.031, False)):
        assert judged({"VAE": outcomes["VAE"] | {"error": error}})["VAE, against float32"] is verdict
    assert {"ours", "flash"} <= outcomes["attention"]["100"].keys()
    assert "conv" in (tmp_path / "vae.txt").read_text()


def test_a_wrong_kernel_is_caught(monkeypatch):
    attend = kernels.attention.attend
    monkeypatch.setattr(kernels.attention, "attend", lambda q, k, v, cache: attend(q, k, v, cache._replace(length=128)))
    assert judged(run_here("kernels"))["attention, against its reference"] is False


def test_a_chunk_is_timed_and_compared_with_the_plain_one(monkeypatch):
    tuned = "chunk, tuned, bf16"
    options = dataclasses.replace(plan.CHUNKS[tuned].options, backend="torch", attention="kernel")
    monkeypatch.setitem(plan.CHUNKS, tuned, plan.Setup(options, 1.5))
    outcomes = run_here(plan.PLAIN, tuned)
    assert outcomes[tuned]["attention"] == "kernel"
    assert outcomes[tuned]["latents"] != outcomes[plan.PLAIN]["latents"]
    outcomes[plan.PLAIN]["seconds"] = {1: outcomes[tuned]["seconds"][1] * 1.51, 3: outcomes[tuned]["seconds"][3] * 1.49}
    assert {name.removeprefix(f"{tuned}, "): met for name, met in judged(outcomes).items() if tuned in name} == {
        "1 remembered": True,
        "3 remembered": False,
        "against plain": True,
        "compiled or fell back in play": True,
    }


def test_a_chunk_of_abot_world_is_timed_with_its_decoding(monkeypatch, tmp_path):
    tuned = "ABot-World chunk, bf16"
    monkeypatch.setitem(plan.ABOT_CHUNKS, tuned, (StageOptions(precision="bfloat16", attention="kernel"), 0.45))
    outcomes = run_here(plan.ABOT_PLAIN, tuned, profiles=tmp_path)
    assert outcomes[tuned]["latents"] != outcomes[plan.ABOT_PLAIN]["latents"]
    assert "conv" in (tmp_path / "ABot-World-chunk-bf16-decode.txt").read_text()
    for decode, met in ((0.04, True), (0.06, False)):
        outcomes[tuned]["seconds"] |= {"generate": 0.3, "remember": 0.1, "decode": decode}
        verdicts = [verdict for name, verdict in judged(outcomes).items() if tuned in name]
        assert verdicts == [met, True, True]


def test_a_model_with_random_weights_is_timed_through_a_server(abot_checkpoint):
    manifest = json.loads((VECTORS / "abot-world" / "manifest.json").read_text())

    def write(folder):
        write_random_checkpoint(manifest, abot_checkpoint, folder, SMALL.device)

    small = {"height": 32, "width": 64, "reference_size": 32}
    serving = Serving(write, {"bf16": ("--backend", "torch", "--threads", "1")}, 1, 2, 0.5, small)
    figures = check_serving(serving, SMALL.device, lambda: None)["bf16"]
    assert min(figures.values()) > 0
    assert figures["fps"] * figures["chunk"] == pytest.approx(12)
    for chunk, met in ((0.44, True), (0.46, False)):
        assert list(judged({"ABot-World served": {"bf16": figures | {"chunk": chunk}}}).values()) == [met]


def test_engines_are_built_and_compared_with_their_rival(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt)
    scale = dataclasses.replace(SMALL, device=torch.device("cpu"))
    outcome = check_engines(scale, StageOptions(backend="torch", attention="library"), lambda: None)
    assert 0 < outcome["error"] < 1e-4
    assert judged({"TensorRT": outcome})["TensorRT, against torch.compile"] is True


@pytest.mark.soak
def test_the_vectors_are_judged_by_verify(tiny_checkpoint):
    name, flags = "vectors, bf16, plain", ["--vectors", str(VECTORS), "--rollout", "fast_bank", "--model"]
    outcomes = {name: vectors.check_vectors([*flags, str(tiny_checkpoint), *plan.VECTORS[name].split()], lambda: None)}
    assert judged(outcomes) == {name: True}
    assert 1e-4 < outcomes[name]["error"] < 3e-2
    assert judged({name: outcomes[name] | {"matched": 0}}) == {name: False}


@pytest.mark.parametrize(("ours", "met"), [(1.9, True), (2.1, False)])
def test_attention_must_match_the_fastest_back_end(ours, met):
    times = {"ours": ours, "ours, FP8 cache": 1.0, "flash": 3.0, "cuDNN": 2.0}
    assert judged({"attention": {"1": times}})["attention, 1 remembered"] is met


def test_an_error_that_is_not_a_number_fails():
    assert list(judged({"kernels": {"attention": float("nan")}}).values()) == [False]


def test_the_table_replaces_the_last_one_and_nothing_else(tmp_path):
    page = tmp_path / "gpu.md"
    page.write_text("Before\n<!-- gpu-check -->\nNot measured.\n<!-- /gpu-check -->\nAfter\n")
    table = report.table(list(rows(SMALL, {"VAE": Failure(r"a | b \1")})), report.machine(SMALL.device), 1)
    for _ in range(2):
        report.write_table(page, table)
    assert page.read_text("utf-8") == f"Before\n<!-- gpu-check -->\n{table}<!-- /gpu-check -->\nAfter\n"
    assert r"| VAE | a \| b \1 | runs | **no** |" in table
    page.write_text("No place for it.")
    with pytest.raises(InputError, match="has no lines"):
        report.write_table(page, table)


def test_a_check_that_fails_dies_or_hangs_costs_no_other_and_timed_ones_run_alone():
    checks = {"first": toy.timed, "raises": toy.raises, "dies": toy.dies, "hangs": toy.hangs, "second": toy.timed}
    outcomes = run_checks(checks | {"untimed": toy.untimed}, together_seconds=120, alone_seconds=4)
    assert outcomes["raises"] == Failure("ValueError: wrong")
    assert outcomes["dies"] == Failure("its process died")
    assert outcomes["hangs"] == Failure("no answer in 4 s")
    assert outcomes["untimed"]["end"] < outcomes["first"]["start"] < outcomes["first"]["end"]
    assert outcomes["first"]["end"] < outcomes["second"]["start"]
