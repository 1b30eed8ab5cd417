import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ("services", "kernels", "loadtest", "training", "gpucheck")
# Triton requires this name of each of its three models. The docs show both Actions: the SDK's and the sound model's.
SHARED = {"TritonPythonModel": 3, "Action": 2}


def test_no_two_classes_share_a_name():
    files = [file for folder in SOURCE for file in (ROOT / folder).rglob("*.py") if "_pb2" not in file.name]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert {name: count for name, count in names.items() if count > 1} == SHARED


def test_the_router_the_contract_and_the_sdk_name_no_models_parts():
    words = re.compile(r"low.?res(?!ort)|y_low|expert|compressor|pocket|worldplay|WAN_GEOMETRY", re.IGNORECASE)
    folders = [ROOT / "services" / "worldloom" / name for name in ("router", "contract", "client")]
    assert all(folder.is_dir() for folder in folders)
    assert not [
        (file, found)
        for folder in folders
        for file in folder.rglob("*.py")
        if (found := words.findall(file.read_text()))
    ]
