"""The count of work that cannot be skipped, against what the denoiser really multiplies."""

import dataclasses

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from worldloom.benchmark import efficiency
from worldloom.families.worldplay2.work import chunk_flops
from worldloom.stage_options import StageOptions
from worldloom.stages.denoiser.rehearsal import TEXT_ROWS, Rehearsal
from worldloom.stages.denoiser.stage import DenoiserStage

CONFIG = dataclasses.replace(efficiency.CONFIG, dim=256, ffn_dim=704, heads=2, compressor_widths=(8,) * 7)
SETTINGS = dataclasses.replace(efficiency.SETTINGS, height=64, width=128, chunk_length=6)
OPTIONS = StageOptions(device="cpu", backend="torch", attention="library")


def test_the_denoiser_multiplies_little_else():
    stage = DenoiserStage(OPTIONS, efficiency.RandomExperts(CONFIG, SETTINGS))
    world = Rehearsal(stage.family, SETTINGS)
    stage.seconds(world.open, world.remember(range(3)), world.generate(3))
    flash = {
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, *_, **__: 4 * q.numel() * k[2],
    }
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION), FlopCounterMode(display=False, custom_mapping=flash) as counter:
        stage.seconds(world.generate(3), world.remember(range(3, 4)))
    assert 1 <= counter.get_total_flops() / chunk_flops(CONFIG, SETTINGS, 3, TEXT_ROWS) < 1.02


def test_the_share_is_of_the_fastest_library(monkeypatch):
    monkeypatch.setattr(efficiency, "MATRIX_SIDE", 64)
    result = efficiency.measure_efficiency(OPTIONS, 1, CONFIG, SETTINGS)
    assert {"PyTorch", "ONNX Runtime"} <= result.matrix_gflops.keys()
    assert result.share == result.denoiser_gflops / max(result.matrix_gflops.values()) > 0
