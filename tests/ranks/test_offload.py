"""Offload, with the CPU as both the device and the host. Free memory is stated by the test."""

import json

import pytest
import torch
from click.testing import CliRunner

from tests.stages.driver import png
from worldloom.cli.main import main
from worldloom.cli.options import stage_options
from worldloom.contract import messages as m
from worldloom.engine import gpu_memory
from worldloom.engine.offload import SwappedPool, SwappedWeights
from worldloom.families.registry import find_family
from worldloom.families.wan.fit import denoiser_needs
from worldloom.families.wan.loading import must_offload
from worldloom.families.worldplay2.family import TEXT_ENCODER_BYTES
from worldloom.stage_options import StageOptions
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.stages.tensors import pack
from worldloom.world.action import Action
from worldloom.world.errors import InputError

CPU = torch.device("cpu")


@pytest.fixture
def options(tiny_checkpoint):
    return lambda **chosen: StageOptions(str(tiny_checkpoint), device="cpu", threads=1, **{"backend": "torch"} | chosen)


def play(stage, variant, worlds=("a", "b"), chunks=3):
    """The worlds take turns, each with a new prompt for every chunk."""
    generator, actions, replies = torch.Generator().manual_seed(0), (Action(forward=1),) * 2, []

    def random(*shape):
        return pack(torch.randn(shape, generator=generator))

    chosen = {"variant": variant, "height": 64, "width": 64, "chunk_length": 2, "memory_budget": 4}
    settings = stage.model.settings(chosen | ({} if variant == "fast" else {"steps": 2}))
    width = stage.family.expert_config(variant).text_dim
    for world in worlds:
        list(stage.handle(m.OpenDenoiser(world, 0, settings, random(2, width))))
    for chunk in range(chunks):
        for world in worlds:
            y, text = m.Conditioning((random(20, 1, 8, 8), random(20, 1, 2, 2))), random(3, width)
            (made,) = stage.handle(m.Generate(world, 0, chunk, actions, y, text))
            record = m.Record(chunk, actions, made.latents, random(16, 1, 2, 2))
            replies += [made, *stage.handle(m.Remember(world, 0, (record,), made.memory))]
    return replies


@pytest.mark.parametrize(
    ("variants", "chosen"), [(("bi", "ar", "fast"), {}), (("fast",), {"precision": "fp8", "cache_precision": "fp8"})]
)
def test_results_are_equal_with_room_for_one_expert_and_its_cache(options, variants, chosen):
    plain, offloaded = (DenoiserStage(options(variant=variants, offload=on, **chosen)) for on in ("off", "on"))
    for variant in variants:
        assert play(offloaded, variant) == play(plain, variant)

    def resident_bytes(stage):
        blocks = [transformer.expert.blocks for group in stage.network.transformers.values() for transformer in group]
        tensors = [tensor for each in blocks for tensor in each.state_dict().values()]
        return sum({tensor.data_ptr(): tensor.nbytes for tensor in tensors}.values())

    assert resident_bytes(offloaded) * 2 * len(variants) == resident_bytes(plain)
    high, low = (offloaded.network.pool.of_expert(expert) for expert in (0, 1))
    assert high.keys is low.keys and high.allocator.taken == low.allocator.taken != []
    assert offloaded.describe().cache_pages == 2 * plain.describe().cache_pages


def test_a_chunk_swaps_twice(options, monkeypatch):
    stage, asked, bring = DenoiserStage(options(offload="on")), [], SwappedWeights.bring
    monkeypatch.setattr(SwappedWeights, "bring", lambda self, expert: (asked.append(expert), bring(self, expert)))
    play(stage, "fast", worlds=["a"], chunks=3)
    assert sum(earlier is not later for earlier, later in zip(asked, asked[1:], strict=False)) == 2 * 3  # noqa: RUF007


def test_auto_offloads_only_what_it_must(options, monkeypatch):
    auto = options(offload="auto")
    source = find_family(auto)
    enough = denoiser_needs(source, auto, CPU).total

    def offloads(free):
        monkeypatch.setattr(gpu_memory, "free_bytes", lambda _: free)
        text = must_offload(source, auto, CPU, besides=TEXT_ENCODER_BYTES)
        return text, isinstance(DenoiserStage(auto, source).network.pool, SwappedPool)

    assert offloads(enough + TEXT_ENCODER_BYTES) == (False, False)
    assert offloads(enough) == (True, False)
    assert offloads(enough - 1) == (True, True)


@pytest.mark.parametrize(("frames", "offloaded"), [(20, False), (1024, True)])
def test_render_plans_for_its_longest_job(options, monkeypatch, tmp_path, frames, offloaded):
    source, decided = find_family(options()), []
    enough = denoiser_needs(source, options(memory_budget=4), CPU).total

    def connected(flags):
        decided.append(must_offload(source, stage_options(flags), CPU))
        raise InputError("far enough")

    monkeypatch.setattr(gpu_memory, "free_bytes", lambda _: enough)
    monkeypatch.setattr("worldloom.cli.render.connected", connected)
    (tmp_path / "start.png").write_bytes(png())
    job = {"image_path": "start.png", "perspective": "fps", "prompt": "a street"}
    jobs = [job | {"action": f"w-{count}", "prompt_event": f"prompt-{count}"} for count in (8, frames)]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    CliRunner().invoke(main, ["render", str(tmp_path / "jobs.json"), "--out", str(tmp_path)], catch_exceptions=False)
    assert decided == [offloaded]


def test_what_cannot_fit_is_refused_before_the_weights_are_read(options, monkeypatch):
    source = find_family(options())
    monkeypatch.setattr(source, "load_experts", lambda *_: pytest.fail("the weights were read"))
    monkeypatch.setattr(gpu_memory, "free_bytes", lambda _: 2**30)
    with pytest.raises(InputError, match=r"does not fit on cpu: .* and 1.0 GiB are free"):
        DenoiserStage(options(), source)


def test_a_job_that_outlasts_the_models_positions_needs_only_room_for_a_default_world(options):
    source = find_family(options())
    endless, longest = (denoiser_needs(source, options(memory_budget=n), CPU) for n in (256, 255))
    assert (endless.least_pages, longest.least_pages) == (116, 772)


def test_a_back_end_with_its_own_weights_is_refused(options):
    with pytest.raises(InputError, match="--backend onnx cannot be used: its experts cannot be offloaded"):
        DenoiserStage(options(offload="on", backend="onnx"))
