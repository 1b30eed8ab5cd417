"""The results as a table, and its place in the docs."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

import torch
import triton

from worldloom.world.errors import InputError
from worldloom_gpucheck.rows import Row

_SECTION = re.compile(r"(?<=<!-- gpu-check -->\n).*?(?=<!-- /gpu-check -->)", re.DOTALL)


def machine(device: torch.device) -> str:
    if device.type != "cuda":
        return f"a CPU ({platform.machine()}), PyTorch {torch.__version__}, Triton {triton.__version__}"
    libraries = f"PyTorch {torch.__version__}, Triton {triton.__version__}, cuDNN {torch.backends.cudnn.version()}"
    return f"one {torch.cuda.get_device_name(device)}, {libraries}"


def table(rows: Sequence[Row], where: str, seconds: float) -> str:
    lines = [f"Measured on {where}, in {seconds:.0f} s.", "", "| Check | Result | Target | Met |", "|---|---|---|---|"]
    for row in rows:
        cells = (row.check, row.result, row.target, {True: "yes", False: "**no**", None: ""}[row.met])
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def write_table(page: Path, text: str) -> None:
    written, found = _SECTION.subn(lambda _: text, page.read_text("utf-8"), 1)
    if not found:
        raise InputError(f"{page} has no lines <!-- gpu-check --> and <!-- /gpu-check --> to put the table between")
    page.write_text(written, "utf-8")
