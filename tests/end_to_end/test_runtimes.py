"""What stages under Triton compute with, as operators and callers see it."""

from click.testing import CliRunner

from worldloom.cli.main import main


def test_workers_list_shows_what_auto_chose(start_router):
    table = CliRunner().invoke(main, ["workers", "list", "--server", start_router().address]).stdout
    header, *rows = (line.split() for line in table.splitlines())
    assert header[-5:] == ["BACKEND", "ATTENTION", "PRECISION", "RANKS", "DEVICE"]
    assert {row[1]: row[-5:] for row in rows} == {
        "encoder": ["torch", "-", "float32", "1", "cpu"],
        "denoiser": ["onnx", "onnx", "float32", "1", "cpu"],
        "decoder": ["torch", "-", "float32", "1", "cpu"],
    }
