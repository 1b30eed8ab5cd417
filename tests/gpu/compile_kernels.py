"""Compile every kernel at the real sizes for the GPU architecture in argv, without a GPU, and describe each as JSON.

The kernels go through their own launch code. Only the driver and the last step, the launch itself, are replaced.
"""

import json
import re
import subprocess
import sys
import tempfile
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from worldloom_kernels import attention, channels
from worldloom_kernels.norm_rope import norm_rope
from worldloom_kernels.pages import FP8, PagedKeys


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def calls(tokens, length):
    qkv, angles = empty(tokens, 3, 40, 128), empty(tokens, 64, dtype=torch.float32)
    q, k, v = qkv.unbind(1)
    counts, cells = empty(tokens, dtype=torch.int32), empty(tokens, 96)
    for name, stored in (("bf16", torch.bfloat16), ("fp8", FP8)):
        cache = PagedKeys(*empty(2, 512 * 128, 40, 128, dtype=stored), empty(512, dtype=torch.int32), length)
        yield f"attend {name}", attention.attend, (q, k, v, cache)
        yield f"attend_prefixes {name}", attention.attend_prefixes, (q, cache, counts)
        yield f"norm_rope {name}", norm_rope, (qkv, empty(2, 5120), angles, angles, 1e-6, cache)
    yield "norm_rope", norm_rope, (qkv, empty(2, 5120), angles, angles, 1e-6)
    yield "norm_silu", channels.norm_silu, (cells, empty(96), empty(96), cells)
    yield "add", channels.add, (cells, empty(96), cells)


def describe(kernel):
    with tempfile.NamedTemporaryFile() as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return {
        "hash": kernel.hash,
        "spilled_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared_bytes": kernel.metadata.shared,
        "instructions": [
            name for name in ("wgmma.mma_async", "tcgen05.mma", "setmaxnreg") if name in kernel.asm["ptx"]
        ],
    }


def main(architecture):
    driver = mock.Mock(**{"get_current_target.return_value": GPUTarget("cuda", architecture, 32)})
    triton.runtime.driver.set_active(driver)
    run, compiled, report = triton.JITFunction.run, [], {}

    def compile_only(kernel, *arguments, warmup, **options):
        compiled.append(run(kernel, *arguments, warmup=True, **options))

    with (
        mock.patch.object(triton.JITFunction, "run", compile_only),
        mock.patch("torch.cuda.get_device_properties", return_value=mock.Mock(multi_processor_count=132)),
    ):
        for tokens, length in ((5824, 3094), (1, 1), (1638, 49504)):
            for name, function, arguments in calls(tokens, length):
                function(*arguments)
                report.setdefault(name, []).append(describe(compiled.pop()))
    print(json.dumps(report))


if __name__ == "__main__":
    main(int(sys.argv[1]))
