"""Loading the folders that users download, and refusing wrong ones by name."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.conftest import VECTORS
from tests.make_checkpoint import expand
from worldloom.families.registry import find_family
from worldloom.families.wan.text import empty_t5, t5_slots
from worldloom.families.wan.vae import empty_vae, vae_slots
from worldloom.families.wan.weights import slot_shape
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.experts import body_slots, head_slots, read_config
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError

FULL = json.loads((VECTORS / "manifest-full.json").read_text())
HIGH = "fast/high_noise_model/diffusion_pytorch_model.safetensors"


@pytest.fixture
def folder(tiny_checkpoint, tmp_path):
    for name in ("base", "fast"):
        shutil.copytree(tiny_checkpoint / name, tmp_path / name)
    return tmp_path


def load(folder, variant="fast", **options):
    source = find_family(StageOptions(model=str(folder), variant=(variant,), **options))
    return source.load_experts(variant, torch.device("cpu"), torch.float32)[0].state_dict()


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def fingerprint(folder):
    return find_family(StageOptions(model=str(folder))).spec.variants["fast"].fingerprint


@pytest.mark.parametrize("file", FULL["files"], ids=lambda file: file["role"])
def test_the_full_size_model_has_the_published_tensors(file, tmp_path):
    shapes = {name: tuple(shape) for group in file["groups"] for name, shape in expand(FULL["groups"][group]).items()}
    weights = SimpleNamespace(tensors=shapes, shape=lambda name, rank: shapes[name])
    if file["role"] == "vae":
        slots = vae_slots(empty_vae(96))
    elif file["role"] == "t5":
        slots = t5_slots(empty_t5(weights))
    else:
        (tmp_path / "config.json").write_text(json.dumps(FULL["config"]))
        config = read_config(tmp_path / "config.json", weights, file["role"].split(".")[0])
        with torch.device("meta"):
            slots = body_slots(MemoryExpert(config)) | head_slots(config)
    assert {name: slot_shape(parts) for name, parts in slots.items()} == shapes


def test_folders_under_their_hub_names(tiny_checkpoint, folder):
    (folder / "base").rename(folder / "Wan2.2-I2V-A14B")
    (folder / "fast").rename(folder / "WorldPlay2-Fast")
    assert same(load(folder), load(tiny_checkpoint))
    assert fingerprint(folder) == fingerprint(tiny_checkpoint)


def test_explicit_paths_override(tiny_checkpoint, folder):
    high = tiny_checkpoint / "ar" / "high_noise_model"
    paths = {"high_noise_model": str(high), "low_noise_model": str(tiny_checkpoint / "ar" / "low_noise_model")}
    assert same(load("pocket", "ar", base_dir=str(folder / "base"), **paths), load(tiny_checkpoint, "ar"))


def test_a_wrapped_pickle_with_a_leftover_head(tiny_checkpoint, folder):
    tensors = load_file(tiny_checkpoint / HIGH) | {"head.head.weight": torch.zeros(64, 128)}
    (folder / HIGH).unlink()
    wrapped = {"generator": {"state_dict": {f"module.model.{name}": value for name, value in tensors.items()}}}
    torch.save(wrapped | {"step": 7}, (folder / HIGH).with_name("model.pt"))
    assert same(load(folder), load(tiny_checkpoint))


def test_pickled_code_is_never_run(folder):
    class Touch:
        def __reduce__(self):
            return shutil.copy, (str(folder / "base" / "Wan2.1_VAE.pth"), str(folder / "ran"))

    torch.save({"model": Touch()}, folder / "expert.pt")
    with pytest.raises(InputError, match=r"expert\.pt holds pickled code"):
        load(folder, high_noise_model=str(folder / "expert.pt"))
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"blocks.1.ffn.0.bias": None}, r"tensor blocks\.1\.ffn\.0\.bias is missing"),
        ({"blocks.9.extra": torch.zeros(1)}, r"tensor blocks\.9\.extra is not part of this model"),
        ({"blocks.2.self_attn.k.bias": torch.zeros(1)}, r"blocks\.2\.self_attn\.k\.bias has the shape \(1,\), not"),
        ({"blocks.0.norm3.bias": torch.full((128,), torch.nan)}, r"blocks\.0\.norm3\.bias holds values that are not"),
        ({"blocks.0.norm3.bias": torch.zeros(128, dtype=torch.int8)}, r"blocks\.0\.norm3\.bias is torch\.int8"),
    ],
)
def test_a_wrong_tensor_is_named(tiny_checkpoint, folder, change, message):
    tensors = load_file(tiny_checkpoint / HIGH) | change
    save_file({name: tensor for name, tensor in tensors.items() if tensor is not None}, folder / HIGH)
    with pytest.raises(InputError, match=f"{HIGH}: .*{message}"):
        load(folder)


def test_changed_weights_have_another_fingerprint(tiny_checkpoint, folder):
    tensors = load_file(tiny_checkpoint / HIGH)
    save_file(tensors | {"blocks.1.ffn.0.weight": tensors["blocks.1.ffn.0.weight"] * 2}, folder / HIGH)
    assert fingerprint(folder) != fingerprint(tiny_checkpoint)


def test_another_variants_weights_are_refused(tiny_checkpoint):
    with pytest.raises(InputError, match=r"head\.block_weight .* missing.*--variant"):
        load(tiny_checkpoint, high_noise_model=str(tiny_checkpoint / "ar" / "high_noise_model"))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (HIGH, lambda data: data[: len(data) // 2], r"safetensors is cut short at tensor \w+"),
        (HIGH, lambda data: data[:100], "safetensors is cut short within its list"),
        (HIGH, lambda data: b"", "safetensors is damaged"),
        (HIGH, lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("base/Wan2.1_VAE.pth", lambda data: data[:-1000], r"VAE\.pth is cut short"),
        ("base/Wan2.1_VAE.pth", lambda data: b"<html>", r"VAE\.pth is cut short or is not a weights file"),
        ("base/high_noise_model/config.json", lambda data: data[:20], r"config\.json cannot be read as JSON"),
        ("base/high_noise_model/config.json", lambda data: b"{}", r"config\.json does not give a positive dim"),
    ],
)
def test_a_damaged_file_is_named(folder, file, damage, message):
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(InputError, match=message):
        fingerprint(folder)
        load(folder)


@pytest.mark.parametrize(
    ("gone", "message"),
    [("base", "neither Wan2.2-I2V-A14B/ nor base/"), ("fast", "high_noise_model is missing"), ("base/google", "umt5")],
)
def test_a_missing_folder_is_named(folder, gone, message):
    shutil.rmtree(folder / gone)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_building_an_expert_to_load_does_not_import_the_compiler():
    """That would add two seconds to the start of every server."""
    script = """
import sys
from worldloom.engine.config import ExpertConfig
from worldloom.engine.meta import without_weights
from worldloom.families.worldplay2.expert import MemoryExpert

with without_weights():
    expert = MemoryExpert(ExpertConfig(64, 128, 2, 2, text_dim=16, compressor_widths=(8,) * 7))
print(all(weight.is_meta for weight in expert.parameters()), "torch._dynamo" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]
