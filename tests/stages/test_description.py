"""What a real denoiser says of itself."""

import time

import pytest
import torch

from tests.stages.driver import png
from worldloom.cli.embedded import embedded_server
from worldloom.client import Client
from worldloom.contract.messages import StageRuntime
from worldloom.engine.cache import page_bytes
from worldloom.families.registry import find_family
from worldloom.families.worldplay2.rollout import ExpertRollout
from worldloom.stage_options import StageOptions
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.world.errors import InputError


def cache_gib_for(budget):
    """Room for exactly one pocket world without end."""
    source = find_family(StageOptions())
    model, page = source.spec, page_bytes(source.expert_config("fast"), torch.float32)
    return model.default.cost.cache_pages(model.settings({"memory_budget": budget})) * page / 2**30


def test_a_default_world_plays_on_past_its_budget_in_a_cache_that_is_too_small_for_the_usual_one(caplog):
    flags = {"device": "cpu", "backend": "torch", "warm_up": False, "cache_gib": cache_gib_for(4)}
    with embedded_server(flags) as address, Client(address) as client:
        session = client.create_session(png(), "a meadow", mode="stepped")
        budget = session.settings.memory_budget
        assert budget < 24 and f"the default memory_budget of fast is {budget} chunks, not 24" in caplog.text
        with client.play(session) as stream:
            frames = stream.step(f"w-{4 * (budget + 1)}")
    assert len(frames) == 16 * (budget + 1) - 3


def test_a_cache_that_holds_no_default_world_is_refused_before_the_weights_are_read(monkeypatch):
    source = find_family(options := StageOptions(device="cpu", cache_gib=cache_gib_for(4) * 0.99))
    monkeypatch.setattr(source, "load_experts", lambda *_: pytest.fail("the weights were read"))
    with pytest.raises(InputError, match="a world with the least memory needs"):
        DenoiserStage(options, source)


def test_the_time_of_a_chunk_includes_its_share_of_compaction(monkeypatch):
    prepared, clock = [], time.perf_counter
    monkeypatch.setattr(ExpertRollout, "prepare", lambda self, chunks, prompt: prepared.append(len(chunks)))
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 1000 * sum(prepared[-1:]))
    stage = DenoiserStage.warm(StageOptions(device="cpu", backend="torch"))
    assert stage.chunk_seconds // 1000 == 3  # Of 24 chunks 19 stay, and they are built over 7.


def test_a_fallback_shows_in_the_runtime(tmp_path):
    options = StageOptions(device="cpu", backend="tensorrt", engine_dir=str(tmp_path), precision="fp8")
    assert DenoiserStage(options).describe().runtime == StageRuntime("cpu", 1, "torch", "fp8", "library")
