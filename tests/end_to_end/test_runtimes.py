"""What stages under Triton compute with, as operators and callers see it."""

import pytest
from click.testing import CliRunner

from worldloom.cli.main import main
from worldloom.client import Client, Runtime


def test_workers_list_and_list_models_show_what_auto_chose(start_router):
    address = start_router().address
    with Client(address) as client:
        (model,), workers = client.list_models(), client.list_workers()
    denoiser = Runtime(
        stage="denoiser", device="cpu", rank_count=1, backend="onnx", attention="onnx", precision="float32"
    )
    assert len(model.runtimes) == 3 and denoiser in model.runtimes
    assert 0 < model.real_time_factor == pytest.approx(sum(worker.real_time_factor for worker in workers))

    table = CliRunner().invoke(main, ["workers", "list", "--server", address]).stdout
    header, *rows = (line.split() for line in table.splitlines())
    assert header[-5:] == ["BACKEND", "ATTENTION", "PRECISION", "RANKS", "DEVICE"]
    assert {row[1]: row[-5:] for row in rows} == {
        "encoder": ["torch", "-", "float32", "1", "cpu"],
        "denoiser": ["onnx", "onnx", "float32", "1", "cpu"],
        "decoder": ["torch", "-", "float32", "1", "cpu"],
    }
