"""Runs Node and npm. `make typescript` installs and compiles what they need."""

import os
import subprocess
from pathlib import Path

from tests.stores import program

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "clients/typescript"


def run(name, *words, cwd=PACKAGE, **variables):
    done = subprocess.run(
        [program(name), *map(str, words)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def node_tests(pattern, **variables):
    """Node must also end by itself, so a timer or a connection that is left open fails the test."""
    files = sorted(PACKAGE.glob(pattern))
    assert files
    flags = ("--import", "tsx", "--test", "--test-concurrency=1", "--test-timeout=200000", "--test-reporter=spec")
    print(run("node", *flags, *files, **variables))
