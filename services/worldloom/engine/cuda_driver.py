"""Why PyTorch finds no GPU, and whether its libraries work on the one that it has found."""

import logging
import os
from collections.abc import Iterator

import pynvml
import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.engine.trials import fault_of
from worldloom.world.errors import InputError

log = logging.getLogger(__name__)

LEAST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version, from its release notes
CONVOLUTION_TOLERANCE = 1e-2  # TF32 gives about 3e-4.


def driver_fault() -> str | None:
    """Why an installed NVIDIA driver gives PyTorch no GPU. None if there is no driver, or the user hid its GPUs."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        driver = _driver_version()
    except pynvml.NVMLError as error:
        absent = error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        return None if absent else f"the NVIDIA driver does not work ({error})"
    found, cuda = f"the NVIDIA driver is {driver}, and PyTorch {torch.__version__}", torch.version.cuda
    if cuda is None:
        return f"{found} is built without CUDA; install a CUDA build"
    if int(driver.split(".")[0]) < (least := LEAST_DRIVER.get(cuda.split(".")[0], 0)):
        return f"{found} is built for CUDA {cuda}, which needs {least} or later; update the driver"
    return f"{found} finds no GPU that it can use; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"


def check_convolution(device: torch.device) -> None:
    """cuDNN loads its parts at the first convolution, and fails if it finds some of them in another installation."""

    def results() -> Iterator[tuple[Tensor, Tensor]]:
        video, weight = torch.randn(1, 16, 3, 16, 16), torch.randn(16, 16, 3, 3, 3)
        yield F.conv3d(video.to(device), weight.to(device)).cpu(), F.conv3d(video, weight)

    # Some mixtures end the process instead, and this line is then the last in the log.
    log.info("trying a convolution on %s with the cuDNN of PyTorch %s", device, torch.__version__)
    if fault := fault_of(results, CONVOLUTION_TOLERANCE):
        raise InputError(
            f"a convolution fails on {device} with PyTorch {torch.__version__} ({fault}). The cuDNN 9.20 of PyTorch "
            "2.12 and 2.13 does that beside a system cuDNN: install the versions in constraints-gpu.txt, and take "
            "any other cuDNN off LD_LIBRARY_PATH"
        )


def _driver_version() -> str:
    pynvml.nvmlInit()
    try:
        return str(pynvml.nvmlSystemGetDriverVersion())
    finally:
        pynvml.nvmlShutdown()
