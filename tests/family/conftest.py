"""A family from another package, on stages that all of this folder's tests share. It is `--family`, or the example."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.end_to_end.servers import EXAMPLES
from tests.faults.conftest import site  # noqa: F401
from tests.faults.deployment import WORKERS, Stage


@pytest.fixture(scope="package")
def family(request, tmp_path_factory):
    """The value of --model. The example is installed as any package is, but into a folder of its own."""
    if chosen := request.config.getoption("family"):
        yield str(Path(chosen).resolve()) if Path(chosen).is_dir() else chosen  # The servers run in other folders.
        return
    folder = tmp_path_factory.mktemp("packages")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, EXAMPLES / "glider-family"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield "glider"


@pytest.fixture(scope="package")
def stages(family, tmp_path_factory):
    """Each is a Triton server. There is a spare denoiser and a spare decoder."""
    folder = tmp_path_factory.mktemp("stages")
    stages = [Stage(folder, name, "--model", family).launch() for name in WORKERS]
    try:
        yield [stage.wait_ready() for stage in stages]
    finally:
        for stage in stages:
            stage.kill()
