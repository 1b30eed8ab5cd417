"""Loading the folder as it is downloaded, and refusing a wrong one by name."""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.abot.conftest import ABOT_VECTORS
from tests.make_checkpoint import expand
from worldloom.engine.backends.fp8 import Fp8Linear, quantise_expert
from worldloom.families.abot import family, vae
from worldloom.families.abot.expert import AdapterConfig, AdapterExpert, expert_slots, read_config
from worldloom.families.registry import find_family
from worldloom.families.wan import fit
from worldloom.families.wan.text import empty_t5, t5_slots
from worldloom.families.wan.tiny import empty_tiny_decoder, tiny_slots
from worldloom.families.wan.vae import empty_vae, load_vae, vae_slots
from worldloom.families.wan.weights import Weights, slot_shape
from worldloom.local import load_stages
from worldloom.model.wan_vae_fused import fused_fault
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError
from worldloom_gpucheck.abot import RandomABot
from worldloom_kernels import channels, reference

FULL = json.loads((ABOT_VECTORS / "manifest-full.json").read_text())
CPU = torch.device("cpu")


@pytest.fixture
def folder(abot_checkpoint, tmp_path):
    return shutil.copytree(abot_checkpoint, tmp_path / "ABot World")


def load(folder, **options):
    return load_stages(StageOptions(model=str(folder), backend="torch", threads=1, **options))


@pytest.mark.parametrize("file", FULL["files"], ids=lambda file: file["role"])
def test_the_full_size_model_has_the_published_tensors(file, tmp_path):
    shapes = {name: tuple(shape) for group in file["groups"] for name, shape in expand(FULL["groups"][group]).items()}
    weights = SimpleNamespace(tensors=shapes, shape=lambda name, rank: shapes[name])
    if file["role"] == "vae":
        slots = vae_slots(empty_vae(160, **vae.vae_config(weights)))
    elif file["role"] == "t5":
        slots = t5_slots(empty_t5(weights))
    elif file["role"] == "tae":
        slots = tiny_slots(empty_tiny_decoder(weights, 48, 2), weights)
        shapes = {name: shape for name, shape in shapes.items() if not name.startswith("encoder.")}
    else:
        (tmp_path / "config.json").write_text(json.dumps(FULL["config"]))
        assert read_config(tmp_path / "config.json", weights) == AdapterConfig()
        with torch.device("meta"):
            slots = expert_slots(AdapterExpert(AdapterConfig()))
    assert {name: slot_shape(parts) for name, parts in slots.items()} == shapes


@pytest.mark.parametrize(
    "name", [family.TRANSFORMER, family.CONFIG, family.TEXT_ENCODER, family.VAE, family.TINY_DECODER]
)
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"{name} is missing; download it from acvlab/"):
        load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"act_control_adapter.conv.bias": None}, r"act_control_adapter\.conv\.bias is missing"),
        ({"blocks.0.img_action_mlp.0.bias": torch.zeros(128)}, "is not part of this model"),
        ({"act_control_adapter.conv.weight": torch.zeros(128, 4096, 2, 2)}, r"has the shape \(128, 4096, 2, 2\), not"),
        ({"act_control_adapter.conv.weight": torch.full((128, 8192, 2, 2), torch.nan)}, "values that are not finite"),
    ],
)
def test_a_wrong_tensor_is_named(abot_checkpoint, folder, change, message):
    tensors = load_file(abot_checkpoint / family.TRANSFORMER) | change
    save_file({name: tensor for name, tensor in tensors.items() if tensor is not None}, folder / family.TRANSFORMER)
    with pytest.raises(InputError, match=f"{family.TRANSFORMER}: .*{message}"):
        find_family(StageOptions(model=str(folder))).load_experts("lf", CPU, torch.float32)


def test_a_world_belongs_to_its_decoder_and_the_vae_needs_no_tiny_file(abot_checkpoint, folder):
    (folder / family.TINY_DECODER).unlink()
    cases = [(abot_checkpoint, "auto"), (abot_checkpoint, "tiny"), (abot_checkpoint, "wan"), (folder, "wan")]
    auto, tiny, wan, bare = (
        find_family(StageOptions(str(path), vae=vae)).spec.default.fingerprint for path, vae in cases
    )
    assert auto == tiny != wan == bare


def test_fp8_covers_every_large_product_as_the_authors_default_does(abot_checkpoint):
    (expert,) = find_family(StageOptions(str(abot_checkpoint))).load_experts("lf", CPU, torch.bfloat16)
    quantise_expert(expert, "fp8")
    assert [sum(isinstance(layer, Fp8Linear) for layer in block.modules()) for block in expert.blocks] == [6] * 3


def test_a_full_size_world_holds_only_its_references_and_eighteen_frames():
    needs = fit.denoiser_needs(RandomABot(AdapterConfig(), family.DEFAULTS), StageOptions(), torch.device("cuda"))
    assert needs.page == 128 * 368_640
    assert needs.world_pages == needs.least_pages == -(-(5 * 256 + 18 * 880) // 128)
    assert needs.total < 19.5 * 2**30
    with pytest.raises(InputError, match="does not fit") as refusal:
        fit.pages_that_fit(16 * 2**30, needs, None)
    assert "offload" not in str(refusal.value)


def test_the_fused_vae_of_a_gpu_matches_the_plain_one(abot_checkpoint, monkeypatch):
    for name in ("norm_silu", "add"):  # The interpreter would take minutes.
        monkeypatch.setattr(channels, name, getattr(reference, name))
    weights = Weights(abot_checkpoint / family.VAE)
    assert fused_fault(load_vae(weights, CPU, **vae.vae_config(weights)), torch.float32) is None
