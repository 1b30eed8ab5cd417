"""Generate services/worldloom/v1 from protos/, or with --check fail if what is committed is out of date."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROTOS = ROOT / "protos"
PACKAGE = Path("worldloom/v1")
# Generated code refuses any protobuf or grpcio that is older than its generator, although it holds only descriptors and
# method names. The client-only distribution allows older ones, and its tests run the oldest.
VERSION_CHECKS = re.compile(
    rb"^from google.protobuf import runtime_version .*?\n"
    rb"|^_runtime_version.ValidateProtobufRuntimeVersion\(.*?^\)\n"
    rb"|^GRPC_GENERATED_VERSION = .*?^    \)\n",
    re.DOTALL | re.MULTILINE,
)


def generated_files(root: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (root / PACKAGE).glob("*_pb2*.py*")}


def generate() -> dict[str, bytes]:
    plugin = Path(sys.executable).with_name("protoc-gen-mypy")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", f"--plugin=protoc-gen-mypy={plugin}"]
    with tempfile.TemporaryDirectory() as out:
        messages = sorted((PROTOS / PACKAGE).glob("*.proto"))
        services = sorted((PROTOS / PACKAGE).glob("*_service.proto"))
        subprocess.run([*protoc, f"--python_out={out}", f"--mypy_out=quiet:{out}", *messages], check=True)
        subprocess.run([*protoc, f"--grpc_python_out={out}", *services], check=True)
        return {name: VERSION_CHECKS.sub(b"", code) for name, code in generated_files(Path(out)).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    wanted, present = generate(), generated_files(ROOT / "services")
    stale = sorted(name for name in wanted.keys() | present.keys() if wanted.get(name) != present.get(name))
    if check and stale:
        sys.exit(f"out of date: {', '.join(stale)}; run `python tools/protos.py`")
    for name in stale:
        path = ROOT / "services" / PACKAGE / name
        if name in wanted:
            path.write_bytes(wanted[name])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
