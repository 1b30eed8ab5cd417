"""The reference vectors, through `worldloom verify` as a user runs it."""

import re
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from worldloom_gpucheck.runner import Alone


def check_vectors(flags: Sequence[str], alone: Alone) -> dict[str, Any]:
    command = [sys.executable, "-m", "worldloom", "verify", "--cache-gib", "0.1", *flags]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    sys.stderr.write(run.stderr)
    if not (verdict := re.search(r"^(\d+) of (\d+) rollouts match$", run.stdout, re.MULTILINE)):
        raise RuntimeError(run.stderr.strip().rpartition("\n")[2] or f"verify ended with status {run.returncode}")
    worst = max(map(float, re.findall(r"worst error (\S+)", run.stdout)))
    return {"matched": int(verdict[1]), "rollouts": int(verdict[2]), "error": worst}
