"""Real `worldloom` processes with the built-in model."""

import subprocess
import sys
import time
from pathlib import Path

from click.testing import CliRunner

from tests.processes import Process, free_port, listening
from worldloom.cli.keys import keys
from worldloom.stage_options import STAGES

EXAMPLES = Path(__file__).parents[2] / "examples"
IMAGE = EXAMPLES / "day.png"
WORLDLOOM = [sys.executable, "-m", "worldloom"]


class Server(Process):
    """`serve` or `stage NAME`, which comes back on the same port."""

    def __init__(self, folder, *words):
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        super().__init__([*WORLDLOOM, *words, "--port", port], folder / f"{port}.log", lambda: listening(port))


def router(folder, *flags, stages=None):
    """Routers with one folder are replicas. The slots are set, so that a busy machine queues nobody."""
    remote = [word for name in STAGES for word in (f"--{name}s", stages[name].address)] if stages else []
    return Server(folder, "serve", "--data", folder / "data", "--slots", 8, *remote, *flags)


def new_api_key(keys_file, tenant, operator=False):
    """As `worldloom keys create` makes it, without the time that a new process takes."""
    words = ["create", tenant, "--keys-file", str(keys_file), *["--operator"] * operator]
    return CliRunner().invoke(keys, words, catch_exceptions=False).stdout.strip()


def worldloom(*words, **options):
    return subprocess.run([*WORLDLOOM, *map(str, words)], capture_output=True, text=True, **options)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
