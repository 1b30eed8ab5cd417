"""The kernels as a Hopper and a Blackwell GPU get them."""

import json
import os
import subprocess
import sys

import pytest

MOST_SHARED_BYTES = 227 * 1024


@pytest.mark.parametrize(("architecture", "product"), [(90, "wgmma.mma_async"), (100, "tcgen05.mma")])
def test_each_kernel_compiles_once_uses_the_tensor_cores_and_spills_nothing(architecture, product):
    command = [sys.executable, "-m", "tests.gpu.compile_kernels", str(architecture)]
    report = json.loads(subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0"}))
    assert len(report) == 9
    for name, (kernel, *at_other_lengths) in report.items():
        assert at_other_lengths == [kernel, kernel], name
        assert kernel["spilled_bytes"] == 0, name
        assert kernel["shared_bytes"] <= MOST_SHARED_BYTES, name
        assert (product in kernel["instructions"]) == name.startswith("attend"), name
    assert ("setmaxnreg" in report["attend bf16"][0]["instructions"]) == (architecture == 90)
