"""The builder against TensorRT for RTX, which needs no GPU, and the runtime against a stand-in."""

import dataclasses
import json
import re
import sys

import pytest
import tensorrt_rtx
import torch
from click.testing import CliRunner
from PIL import Image

from tests.conftest import VECTORS
from tests.gpu import fake_tensorrt
from worldloom.cli.main import main
from worldloom.engine.backends.export import segment_graph, with_weights
from worldloom.engine.backends.fp8 import TOKEN_WISE
from worldloom.engine.backends.tensorrt import build, runtime, store
from worldloom.engine.backends.tensorrt.quantise import with_fp8
from worldloom.engine.backends.tensorrt.workspace import Workspace
from worldloom.engine.block import Block
from worldloom.engine.config import ExpertConfig
from worldloom.families.abot.expert import AdapterConfig
from worldloom.families.worldplay2 import family
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.world.errors import InputError, WorldloomError

CPU = torch.device("cpu")
SMALL = ExpertConfig(
    1024, 2048, 8, 2, text_dim=16, compressor_widths=(8,) * 7
)  # Its weights outweigh an engine's code.


@pytest.fixture
def real_builder(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt_rtx)


@pytest.fixture
def command(monkeypatch, tiny_checkpoint, tmp_path):
    """Runs worldloom on the stand-in, which knows only float32."""
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt)
    for module in ("cli.compile", "families.wan.loading", "engine.devices"):
        monkeypatch.setattr(f"worldloom.{module}.choose_dtype", lambda *_: torch.float32)
    monkeypatch.setitem(family.DEFAULTS, "fast", dataclasses.replace(family.DEFAULTS["fast"], height=64, width=64))
    flags = ["--engine-dir", tmp_path / "engines", "--device", "cpu"]

    def command(*arguments, model=tiny_checkpoint):
        return CliRunner().invoke(main, list(map(str, [*arguments, "--model", model, *flags])), catch_exceptions=False)

    return command


def verify(command, *flags):
    return command("verify", "--vectors", VECTORS, "--rollout", "fast_no_sink", "--backend", "tensorrt", *flags)


@pytest.mark.parametrize("segment", store.SEGMENTS)
def test_tensorrt_builds_each_segment_in_bf16_and_in_fp8_at_half_the_size(real_builder, segment):
    block, builder = Block(SMALL).bfloat16(), build.Builder(SMALL, 100)
    graph = segment_graph(SMALL, segment, torch.bfloat16)
    narrow = with_fp8(graph, block, dict.fromkeys(TOKEN_WISE, torch.tensor(5.0)))
    wide_bytes, narrow_bytes = (len(builder.build(with_weights(each, block))) for each in (graph, narrow))
    products = [name for name in TOKEN_WISE if ("qkv" in name) == (segment == "before_attention")]
    assert [node.op_type for node in narrow.graph.node].count("QuantizeLinear") == len(products)
    assert wide_bytes - narrow_bytes > 0.8 * sum(block.get_submodule(name).weight.numel() for name in products)


def test_tensorrt_builds_a_segment_at_full_width(real_builder):
    config = ExpertConfig()
    with torch.device("meta"):
        block = Block(config).bfloat16()
    graph = with_weights(segment_graph(config, "before_attention", torch.bfloat16), block.to_empty(device=CPU))
    assert len(build.Builder(config, 5824).build(graph)) > block.self_attn.qkv.weight.nbytes


def test_a_graph_that_tensorrt_refuses_is_an_error(real_builder):
    graph = with_weights(segment_graph(SMALL, "before_attention", torch.bfloat16), Block(SMALL).bfloat16())
    graph.graph.node[0].op_type = "Unheard"
    with pytest.raises(WorldloomError, match=r"cannot read a segment.*Unheard"):
        build.Builder(SMALL, 100).build(graph)


def test_compiled_engines_pass_the_vectors_and_are_built_once(command, monkeypatch, tmp_path, caplog):
    for module in (build, runtime):  # so that a chunk goes through in slices
        monkeypatch.setattr(module, "MOST_TOKENS", 50)
    assert command("compile").stdout.count("built 6 engines") == 2
    next(tmp_path.glob("engines/*/01-after_attention.engine")).unlink()
    assert sorted(re.findall(r"built (\d) engines", command("compile").stdout)) == ["0", "1"]
    assert verify(command).exit_code == 0
    assert "falling back" not in caplog.text


def test_fp8_engines_are_calibrated_on_jobs(command, tmp_path, caplog):
    Image.effect_noise((64, 64), 60).save(tmp_path / "start.png")
    job = {"image_path": "start.png", "perspective": "fps", "action": "w+right-8", "prompt_event": "prompt-8"}
    (jobs := tmp_path / "jobs.json").write_text(json.dumps([job | {"prompt": "A street."}]))
    assert "go together" in command("compile", "--precision", "fp8").stderr
    assert command("compile", "--precision", "fp8", "--calibration", jobs).exit_code == 0
    error = float(re.search(r"worst error (\S+)", verify(command, "--precision", "fp8").stdout)[1])
    print(f"calibrated FP8 on fast_no_sink: {error}")
    assert 1e-3 < error < 0.1
    assert "falling back" not in caplog.text
    narrow = {path.name for path in tmp_path.glob("engines/*/*.engine") if b"QuantizeLinear" in path.read_bytes()}
    assert narrow == {"01-before_attention.engine", "01-after_attention.engine"}  # of three blocks


def test_abot_worlds_blocks_build_and_their_engines_pass_its_vectors(command, abot_checkpoint, caplog):
    config = AdapterConfig(SMALL.dim, SMALL.ffn_dim, SMALL.heads)
    graph = with_weights(segment_graph(config, "after_attention", torch.bfloat16), Block(config).bfloat16())
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tensorrt", tensorrt_rtx)
        assert build.Builder(config, 100).build(graph)
    assert "built 6 engines" in command("compile", model=abot_checkpoint).stdout
    flags = ["--vectors", VECTORS / "abot-world", "--rollout", "mixed", "--backend", "tensorrt"]
    assert command("verify", *flags, "--vae", "tiny", model=abot_checkpoint).exit_code == 0
    assert "falling back" not in caplog.text


def test_without_engines_the_fallback_is_logged(command, caplog):
    assert verify(command).exit_code == 0
    assert re.search(r"falling back from TensorRT.*is missing; `worldloom compile` builds it", caplog.text)


def test_without_tensorrt_compile_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert "pip install '.[tensorrt]'" in CliRunner().invoke(main, ["compile"]).stderr


def test_engines_are_kept_apart_by_weights_precision_and_version(monkeypatch, real_builder):
    with torch.device("meta"):
        expert = MemoryExpert(SMALL)
    cases = [(("a", 0), "auto"), (("a", 1), "auto"), (("b", 0), "auto"), (("a", 0), "fp8"), (("a", 0), "fp8-all")]
    folders = {store.Engines.of(expert, *case, CPU, None) for case in cases * 2}
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt)
    assert len(folders | {store.Engines.of(expert, *cases[0], CPU, None)}) == 6


def test_engines_that_release_0_2_built_are_found_only_by_the_precision_that_they_have(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt)
    with torch.device("meta"):
        expert = MemoryExpert(SMALL).cast(torch.bfloat16)
    names = {each: store.Engines.of(expert, ("a", 0), each, CPU, None).folder.name for each in ("auto", "fp8-all")}
    assert names == {"auto": "cpu-0.0-bfloat16-226a0c08adbcb544", "fp8-all": "cpu-0.0-fp8-56f4b4798585adba"}


def test_the_weights_go_only_once_their_engines_have_loaded(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt)
    expert, engines = MemoryExpert(SMALL), store.Engines(tmp_path)
    list(build.build_missing(expert, engines, build.Builder(SMALL, 100), None))
    path = engines.path(0, "after_attention")
    plan = path.read_bytes()
    path.write_bytes(plan[:100])
    with pytest.raises(InputError, match=r"00-after_attention.engine: TensorRT cannot load it"):
        runtime.tensorrt_segments(expert, engines, Workspace(CPU))
    assert not any(weight.is_meta for weight in expert.parameters())
    path.write_bytes(plan)
    runtime.tensorrt_segments(expert, engines, Workspace(CPU))
    kept = {name for name, weight in expert.blocks[1].named_parameters() if weight.ndim == 2 and not weight.is_meta}
    assert kept == {"modulation", "cross_attn.k.weight", "cross_attn.v.weight"}
